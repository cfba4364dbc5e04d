from django.urls import path

from approvals.oversight.views import run

pages = [path("runs/<str:id>", run.show, name="run")]
