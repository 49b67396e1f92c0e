"""The folder that holds all state, and the password that guards its servers."""

import os
import secrets
from pathlib import Path

from eigenline.errors import ServiceError

USER = "eigenline"


def home() -> Path:
    """Return the home folder: ``EIGENLINE_HOME``, by default ``~/.eigenline``. Asking for it creates nothing."""
    return Path(os.environ.get("EIGENLINE_HOME") or "~/.eigenline").expanduser().resolve()


def folder(*names: str) -> Path:
    """Return a folder inside the home, creating it if need be. The home is kept private to its owner."""
    path = home().joinpath(*names)
    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        if home().stat().st_mode & 0o077 and home().stat().st_uid == os.getuid():
            home().chmod(0o700)
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ServiceError(
            f"{path} cannot be created: {error.strerror}. Set EIGENLINE_HOME to a writable folder."
        ) from error
    return path


def password() -> str:
    """Return the password of the embedded servers, which is made up on first use."""
    return _generated("password", secrets.token_urlsafe(18))


def identity() -> str:
    """Return the id that tells this home from others on a shared Prefect server, wherever the folder is moved."""
    return _generated("id", secrets.token_hex(4))


def _generated(name: str, text: str) -> str:
    """Return the content of a private file in the home, which is first written as ``text`` if there is none."""
    path = folder() / name
    if not path.exists():
        draft = path.with_name(f".{name}-{os.getpid()}")
        draft.touch(0o600)
        try:
            draft.write_text(text + "\n")
            os.link(draft, path)  # fails if another process was first, whose text then holds
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    return path.read_text().strip()
