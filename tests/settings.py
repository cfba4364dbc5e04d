"""The product's settings, on a throw-away data folder and never on the developer's own services."""

import atexit
import os
import shutil
import tempfile

_folder = tempfile.mkdtemp(prefix="secondkey-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)

for _name in ("EMAIL_URL", "SECONDKEY_URL", "SECONDKEY_TOKEN", "SECONDKEY_OUTBOUND_ALLOW"):
    os.environ.pop(_name, None)
os.environ["SECONDKEY_DATA_DIR"] = _folder
os.environ["SECONDKEY_SECRET_KEY"] = "a-key-for-tests-that-is-long-enough-to-pass"

from secondkey.settings import *  # noqa: F403
from secondkey.settings import DATABASE_URL, DATABASES

# An in-memory SQLite database fails under threads.
DATABASES["default"]["TEST"] = {"NAME": f"secondkey_test_{os.getpid()}" if DATABASE_URL else f"{_folder}/test.sqlite3"}
# A test's transaction may stay silent for longer than the product's connections allow, and must not be reopened.
DATABASES["default"]["OPTIONS"].get("pool", {}).pop("connection_class", None)
DATABASES["default"]["CONN_MAX_AGE"] = 0 if DATABASE_URL else None
KEYRING_SECONDS_CACHED = float("inf")  # no stray reload in tests that count queries
SLACK_API_URL = ""  # a test that has no stand-in must not reach Slack
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # otherwise each test client lists every static file as it starts
