from django.urls import path

from secondkey.server import views

# The router answers /healthz itself.
pages = [
    path("readyz", views.ready, name="ready"),
    path("settings/status", views.status, name="settings-status"),
    path("settings/status/release", views.release, name="settings-release"),
]
