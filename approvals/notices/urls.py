from django.urls import path

from approvals.notices import views

pages = [path("settings/notices/", views.preferences, name="settings-notices")]
