"""Messages are written with command-line options. Here they get the names that a form or a TOML file has for them."""

import re
from typing import get_args

from eigenline.schemas.dataset import DataSet
from eigenline.schemas.settings import Applying, Comparing

_FIELDS = DataSet.model_fields | Applying.model_fields | Comparing.model_fields
# One that follows a quotation mark or a slash is part of a user's name for something.
_OPTION = re.compile(r"""(\b[Pp]ass )?(?<![\w'"/-])--([a-z]+(?:-[a-z]+)*)(?![\w'"])(?: ([\w-]+))?""")


def in_fields(message: str, toml: bool = False) -> str:
    """Return the message with options named as a form or a TOML file has them.

    ``Pass --short-rows drop`` becomes ``Set “Short Rows” to drop``, or with ``toml``, ``Set “short_rows” to drop``.
    """

    def reworded(found: re.Match[str]) -> str:
        verb, key, following = found[1], found[2].replace("-", "_"), found[3] or ""
        if key not in _FIELDS:
            return found[0]
        name = key if toml else _FIELDS[key].title or key.replace("_", " ").title()
        if following in get_args(_FIELDS[key].annotation) or following.isdecimal() or following == "none":
            following = f"to {following}"
        elif verb and following == "with":
            following = "to"
        return " ".join(filter(None, [verb and ("Set" if verb[0] == "P" else "set"), f"“{name}”", following]))

    return _OPTION.sub(
        reworded, message.replace("Pass --verbose to see where.", "The run's log in Prefect says where.")
    )
