"""The manual's commands and Python examples run as they are written, but for a shorter time to compare in."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from eigenline.cli.demo import write_wine
from eigenline.schemas.dataset import Schedule
from eigenline.schemas.settings import Applying, Comparing
from tests.cli.manual import assert_prints, copy_data, examples_in, run_python, run_shell
from tests.support import ROOT, Plant, drop

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
WITH_EXAMPLES = [page for page in PAGES if examples_in(page.read_text())]


def write_arrivals(folder):
    """Write the files that the recipes for data sets start from."""
    year = Plant(rows=365 * 48, columns=4).night()
    year.insert(0, "time", pd.date_range("2025-01-01", periods=len(year), freq="30min"))
    drop(year.to_parquet(), folder / "year.parquet")
    drop(day := year[:48], folder / "readings/year=2025/month=1/day=1/part-0.csv")
    drop(day, folder / "log.csv")
    drop(day.melt("time", var_name="sensor"), folder / "tags.csv")
    with closing(sqlite3.connect(folder / "plant.db")) as connection:
        day.to_sql("readings", connection, index=False)


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_a_pages_examples_run_and_print_what_it_shows(page, command, tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENLINE_HOME", str(command.home))
    write_wine(tmp_path)
    write_arrivals(tmp_path)
    copy_data(page.read_text(), tmp_path)
    names, said = {"__name__": "__main__"}, {}
    for example in examples_in(page.read_text()):
        if example.language == "python":
            printed = run_python(example.code, names, tmp_path)
        else:
            script = example.code.replace("eigenline compare ", "eigenline compare --budget 0.1 ")
            printed = run_shell(script, command, tmp_path)
        assert_prints(printed, example.shown)
        said[example.language] = said.get(example.language, "") + printed
    if re.search(r"(?m)^eigenline (run|apply|compare|nightly) ", page.read_text()) and "sh" in said:
        assert "report.html" in said["sh"]
    if "python" in said and "sh" not in said:
        assert any("eigenline" in str(getattr(value, "__module__", name)) for name, value in names.items())
    if page.stem == "nightly":
        histories = {path.parent.name: pd.read_parquet(path) for path in command.home.glob("results/*/history.parquet")}
        sizes = {name: history.groupby("night").size().tolist() for name, history in histories.items()}
        one_night = {name: [48] for name in ("lake", "logger", "plant", "tags")}
        assert sizes == {"vineyard": [178], "archive": [48, 48]} | one_night


def test_a_failing_command_and_output_that_was_not_printed_are_noticed(command, tmp_path):
    write_wine(tmp_path)
    page = "```sh\neigenline check *.csv | cat\n```\nIt says:\n```text\n... 178 rows...\n```\n# Next\n```text\nx\n```"
    (example,) = examples_in(page)
    assert_prints(printed := run_shell(example.code, command, tmp_path), example.shown)
    for wrong in ("179 rows...", "78 rows...", example.shown * 2):
        with pytest.raises(AssertionError, match="The page shows"):
            assert_prints(printed, wrong)
    with pytest.raises(AssertionError, match="absent"):
        run_shell("eigenline check absent.csv\necho done", command, tmp_path)


def test_the_demo_has_a_mixed_table_an_index_and_an_incident_that_ends(command):
    done = command("demo")
    assert done.returncode == 0, done.stderr
    nights = command.json("status")[0]["nights"]
    assert [night["number"] for night in nights if night["status"] != "ok"] == [6, 10]
    assert "ended: s05 stuck" in nights[7]["verdict"]
    assert nights[9]["verdict"] == "20 rows, 01:40-01:59, s09 high; structure unchanged"
    assert "predicts left" in done.stdout
    assert "rent works against it" in done.stdout
    pages = re.findall(r"(?m)^/.*\.html$", done.stdout)
    assert [Path(page).exists() for page in pages] == [True] * 4


def test_every_setting_is_in_the_reference_and_every_link_leads_somewhere():
    listed = set(re.findall(r"--(?:no-)?([a-z-]+)", (ROOT / "docs" / "reference.md").read_text()))
    assert {
        name.replace("_", "-") for model in (Schedule, Applying, Comparing) for name in model.model_fields
    } <= listed
    for page in PAGES:
        for target, heading in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
            titles = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text()) if heading else []
            assert not heading or heading in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
            ]
