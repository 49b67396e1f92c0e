"""The environment that Prefect and MLflow read when they are imported, and where their servers are."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from filelock import FileLock, Timeout

from eigenline.formats import durable
from eigenline.runtime import compat, home

HOST = "127.0.0.1"
LOCK_SECONDS = 600  # that a command waits for a file lock
DEFAULT_PORTS = {"prefect": 4200, "mlflow": 5000, "overview": 4300}
PRIVATE = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
}
# MLflow's own retries would wait two minutes for a server that is down, and a quarter of an hour for one that hangs.
_MLFLOW_CLIENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
QUIET = dict.fromkeys(
    ("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "PREFECT_INTERNAL_LOGGING_LEVEL", "MLFLOW_LOGGING_LEVEL"), "CRITICAL"
)


def use_own_defaults() -> None:
    """Turn telemetry off and shorten MLflow's waits, where the user has not said otherwise.

    This is for a process that runs our command or our flows, before it imports MLflow. The public tasks never call it.
    """
    for name, value in (PRIVATE | _MLFLOW_CLIENT).items():
        os.environ.setdefault(name, value)


def use_own_prefect(port: int) -> None:
    """Point this process and its children at our own Prefect server, whose state is in the home."""
    credentials, folder = f"{home.USER}:{home.password()}", home.folder("prefect")
    os.environ.update(
        {
            "PREFECT_HOME": str(folder),
            "PREFECT_PROFILES_PATH": str(folder / "profiles.toml"),
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": _own_prefect_database(),
            "PREFECT_API_URL": f"http://{HOST}:{port}/api",
            "PREFECT_API_AUTH_STRING": credentials,
            "PREFECT_SERVER_API_AUTH_STRING": credentials,
            "PREFECT_SERVER_CSRF_PROTECTION_ENABLED": "true",
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://{HOST}:{port}",
            # Leases in memory would outlive a power cut as slots that nobody frees.
            "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
            "PREFECT_UI_URL": own_prefect_ui(),
        }
    )
    for name in ("NO_PROXY", "no_proxy"):  # the password must not go to a proxy
        os.environ[name] = ",".join(filter(None, [os.environ.get(name), HOST]))
    os.environ.pop("PREFECT_API_KEY", None)


def _own_prefect_database() -> str:
    return f"sqlite+aiosqlite:///{home.home() / 'prefect' / 'prefect.db'}"


def prefect_is_own() -> bool:
    """Return whether this process was pointed at our own Prefect server, and not at a team's."""
    return os.environ.get("PREFECT_SERVER_DATABASE_CONNECTION_URL") == _own_prefect_database()


def own_prefect_ui() -> str:
    """Return the address of the embedded Prefect's pages. The tested version has its newer ones in a folder."""
    return own_url("prefect") + ("/v2" if compat.is_tested("prefect") else "")


def mlflow_view() -> str:
    """Return the name of our saved view of MLflow's table of runs, or nothing where we save none."""
    is_own = not os.environ.get("MLFLOW_TRACKING_URI")
    return compat.VIEW_NAME if is_own and compat.is_tested("mlflow") else ""


def take_login_out_of_api_url() -> None:
    """Give Prefect the login in PREFECT_API_URL as a secret setting. It prints and logs the URL as it is."""
    url = urlsplit(address := os.environ.get("PREFECT_API_URL", ""))
    if url.password is not None:
        os.environ["PREFECT_API_AUTH_STRING"] = unquote(f"{url.username}:{url.password}")
        os.environ["PREFECT_API_URL"] = without_login(address)


def without_login(text: str) -> str:
    """Return the text without the user and password of any URL in it."""
    return re.sub(r"://[^/\s]*@", "://", text)


def ports() -> dict[str, int]:
    """Return the port of each server, as `up` last used them or else by default."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return DEFAULT_PORTS | json.loads((home.home() / "ports.json").read_text())
    return DEFAULT_PORTS


def remember_ports(chosen: dict[str, int]) -> None:
    """Store the servers' ports in the home, for later commands and their links."""
    durable.write_whole(home.folder() / "ports.json", json.dumps(chosen))


def own_url(server: str) -> str:
    """Return the address of the embedded ``prefect``, ``mlflow`` or ``overview`` server."""
    return f"http://{HOST}:{ports()[server]}"


def mlflow_ui_url() -> str:
    """Return the address of the user's MLflow server without its login, or else that of the embedded one."""
    theirs = os.environ.get("MLFLOW_TRACKING_URI", "")
    return without_login(theirs).rstrip("/") if theirs.startswith("http") else own_url("mlflow")


def links_file() -> Path:
    """Return the file in which the runner writes the links that `up` prints."""
    return home.folder("cache") / "links.json"


def serving_lock() -> FileLock:
    """Return the lock that `up` holds while its Prefect server answers."""
    return FileLock(home.folder() / "serving.lock")


def is_up() -> bool:
    """Return whether `up` is serving Prefect for this home."""
    try:
        with serving_lock().acquire(timeout=0.05):
            return False
    except Timeout:
        return True


@contextmanager
def creating(database: Path) -> Iterator[None]:
    """Open a SQLite database one process at a time, and start again if a crash interrupted its creation."""
    unfinished = database.with_suffix(".unfinished")
    with FileLock(database.with_suffix(".lock"), timeout=LOCK_SECONDS):
        if unfinished.exists():
            for part in database.parent.glob(f"{database.name}*"):
                part.unlink()
        if not database.exists():
            unfinished.touch()
        yield
        unfinished.unlink(missing_ok=True)
