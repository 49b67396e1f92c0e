"""The folder that holds all state, and the password that guards its servers."""

import os
import secrets
from pathlib import Path

from eigenline.errors import ServiceError

USER = "eigenline"


def home() -> Path:
    """``EIGENLINE_HOME``, by default ``~/.eigenline``. Asking for it creates nothing."""
    return Path(os.environ.get("EIGENLINE_HOME") or "~/.eigenline").expanduser().resolve()


def folder(*names: str) -> Path:
    """A folder inside the home, which is created and kept private."""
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
    """Generated on first use."""
    path = folder() / "password"
    if not path.exists():
        draft = path.with_name(f".password-{os.getpid()}")
        draft.touch(0o600)
        try:
            draft.write_text(secrets.token_urlsafe(18) + "\n")
            os.link(draft, path)  # fails if another process was first, whose password then holds
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    return path.read_text().strip()
