from importlib import import_module

from django.apps import AppConfig


class ServerConfig(AppConfig):
    name = "secondkey.server"

    def ready(self) -> None:
        import_module("secondkey.celery")
