from audit import guards
from core import keyring
from core.signals import database_ready

database_ready.register(keyring.prepare)
database_ready.register(guards.install)
