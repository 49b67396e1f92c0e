"""Which URLs name a database, and which are safe to store and to log."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from eigenline.errors import InputError

SECRET_OPTION = "secret_block"
SCHEMES = {"postgresql": "postgresql", "postgres": "postgresql", "sqlite": "sqlite"}  # by each spelling
_HOST = r"(\[[^]]*\]|[^:/?@,]*)(:\d+)?"
_BEFORE_OPTIONS = re.compile(rf"[^/]*//([^:/?]*@)?{_HOST}(,{_HOST})*(/[^?@]*)?\?")
_HARMLESS_OPTIONS = {
    *("host", "hostaddr", "port", "dbname", "user", "passfile", "service", "options", "application_name"),
    *("sslmode", "sslrootcert", "sslcert", "sslkey", "sslcrl", "sslsni", "sslnegotiation", "channel_binding"),
    *("gssencmode", "krbsrvname", "require_auth", "target_session_attrs", "load_balance_hosts", "connect_timeout"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout", SECRET_OPTION),
}
WHERE_PASSWORDS_GO = (
    f"Put the password in PGPASSWORD or ~/.pgpass, or in a Prefect secret block that the URL names as "
    f"?{SECRET_OPTION}=NAME."
)


def scheme_of(location: str) -> str:
    """Return the kind of database that a URL names, or "". SQLAlchemy's +driver is ignored."""
    found = re.match(r"(\w+)(\+\w+)?://", location)
    return SCHEMES.get(found[1].lower(), "") if found else ""


def is_database(location: str) -> bool:
    """Return whether this is a database's URL."""
    return bool(scheme_of(location))


def is_sqlite(location: str) -> bool:
    """Return whether this is an SQLite URL."""
    return scheme_of(location) == "sqlite"


def sqlite_path(url: str, folder: Path = Path()) -> Path:
    """Return the file that an SQLite URL names.

    As in SQLAlchemy, three slashes lead a relative path, four an absolute.
    """
    return (folder / Path(re.sub(r"(?i)^sqlite(\+\w+)?:///?", "", url)).expanduser()).absolute()


def options_of(url: str) -> dict[str, str]:
    """Return the options after a URL's question mark. As in libpq, a plus sign is no space."""
    pairs = (option.partition("=") for option in url.partition("?")[2].split("&") if option)
    return {unquote(key): unquote(value) for key, _, value in pairs}


def without_secret(location: str) -> str:
    """Return the location as it is, or raise InputError if it carries credentials.

    Locations are logged, so the message does not repeat it.
    """
    if is_sqlite(location):
        return location
    if is_database(location) or re.search(r"(^|[\s;])password\s*=.*", location, re.IGNORECASE):
        unknown_options = options_of(location).keys() - _HARMLESS_OPTIONS
        # Not by urlsplit, which loses a password that holds an unescaped / or #. An option's value may hold an @.
        address = location if unknown_options or not _BEFORE_OPTIONS.match(location) else location.partition("?")[0]
        has_login = re.search(r"(?s)://.*:.*@", unquote(address.replace("%40", "")))
        if has_login or re.search(r"(?i)password\s*=", unquote(location)):
            raise InputError(f"A database's address holds a password, which would be logged. {WHERE_PASSWORDS_GO}")
        if unknown_options:
            raise InputError(
                "A database's URL has an option that is unknown or may hold a secret. "
                f"These are taken: {', '.join(sorted(_HARMLESS_OPTIONS))}."
            )
    elif "://" in location and ((url := urlsplit(location)).password or url.query):
        raise InputError(
            "A URL holds a password or a query string, which would be logged. "
            "Put credentials in the environment, as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for s3://."
        )
    return location
