from django.urls import include, path

from accounts.views import invitations

pages = [
    path("accounts/", include("allauth.urls")),
    path("join/<slug:secret>/", invitations.invitation, name="invitation"),
]
