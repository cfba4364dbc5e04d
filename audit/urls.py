from django.urls import path

from audit import views

pages = [path(".well-known/jwks.json", views.jwks, name="jwks")]
