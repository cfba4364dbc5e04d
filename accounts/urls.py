from django.urls import include, path

from accounts.api import MeView
from accounts.views import invitations
from core.api import route

pages = [
    path("accounts/", include("allauth.urls")),
    path("join/<slug:secret>/", invitations.invitation, name="invitation"),
]

api = [route("me", MeView, "api-me")]
