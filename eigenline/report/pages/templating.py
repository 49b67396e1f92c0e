"""The HTML templates. Whatever goes into one is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from eigenline.words import count, listing, metric_name, shown

templates = Environment(
    loader=PackageLoader("eigenline.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
templates.globals |= {"count": count, "listing": listing, "metric_name": metric_name, "shown": shown}
