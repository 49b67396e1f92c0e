"""`status --html`: the overview as a file."""

from argparse import Namespace
from collections.abc import Sequence

from eigenline.cli import terminal
from eigenline.datasets.overview import links, standings
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError
from eigenline.report.pages import overview


def write(stores: Sequence[DataSetStore], arguments: Namespace) -> None:
    """Write the overview of these data sets to the --html file, and print its headline."""
    if arguments.name:
        stores[0].check_exists()
    found = standings(stores, arguments.last)
    page = overview.render(found, links())
    try:
        arguments.html.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{arguments.html} cannot be written: {error.strerror}. Choose another --html.") from error
    if arguments.json:
        terminal.print_json({"overview": str(arguments.html.absolute())})
    else:
        terminal.say(f"{overview.headline(found)}\nOverview: {arguments.html.absolute()}")
