"""From a TOML file or keywords to checked settings, with one message for all that is wrong with them."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from eigenline.errors import InputError, option

M = TypeVar("M", bound=BaseModel)


def read_toml(path: Path) -> dict[str, Any]:
    """Return a settings file's values. A key may be spelled as its option is."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    return {key.replace("-", "_"): value for key, value in values.items()}


def build(model: type[M], values: dict[str, Any], source: str = "") -> M:
    """Return the values as that model's settings, or raise an `InputError` that explains all that is wrong."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(error, model, source)) from None


def _explain(error: ValidationError, model: type[BaseModel], source: str) -> str:
    """Return a line for each setting that pydantic refused, with the reason."""
    lines = []
    for problem in error.errors():
        name = ".".join(map(str, problem["loc"]))
        cause = problem.get("ctx", {}).get("error")
        message = cause.message if isinstance(cause, InputError) else problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, model.model_fields, 1)
            message = "no such setting" + "".join(f"; the nearest is {known}" for known in close)
        elif problem["type"] == "string_pattern_mismatch":
            message = f"{problem['input']!r} is not allowed. {model.model_fields[name].description}"
        setting = name if source or not name else option(name)
        lines.append(": ".join(filter(None, [source, setting, message.rstrip(".")])) + ".")
    return "\n".join(lines)
