"""The data folder: the SQLite database, the secret key made on first start, and the address last served."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

SECRET_KEY_FILE = "secret-key"  # noqa: S105 - a file name
ADDRESS_FILE = "address"
DATABASE_FILE = "secondkey.sqlite3"


def data_dir() -> Path:
    if chosen := os.environ.get("SECONDKEY_DATA_DIR"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "secondkey"


def stored(name: str) -> str:
    try:
        return (data_dir() / name).read_text().strip()
    except FileNotFoundError:
        return ""


def prepare_data_dir() -> None:
    folder = data_dir()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.environ.get("SECONDKEY_SECRET_KEY") or stored(SECRET_KEY_FILE):
        return
    with tempfile.NamedTemporaryFile("w", dir=folder) as draft:
        draft.write(secrets.token_urlsafe(48) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        # A link appears whole or not at all, so two first starts agree on one key.
        with suppress(FileExistsError):
            os.link(draft.name, folder / SECRET_KEY_FILE)
