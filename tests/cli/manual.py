"""Run a page of the manual from top to bottom, and check the output that it shows.

- Its `sh` and `python` blocks run in order, in one folder. A `console` block does not run.
- A `text` block after one of those, under the same heading, is what that prints. Its lines must be printed in that
  order, though others may come between. Spacing is ignored, and `...` stands for any text.
- `<!-- data: tables/hfi.csv streams/ett_h1.parquet=plant.parquet -->` copies files from ../shared into the folder,
  under their own name or the one after `=`.
"""

import io
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import SHARED, clean_environment

# bash runs a block, and hands each `eigenline` command back through named pipes, to be run without a new process.
_HAND_BACK = """
trap ': >"$PIPES/arguments"' EXIT
eigenline() {
    printf '%s\\0' "$PWD" "$@" >"$PIPES/arguments"
    read -r status <"$PIPES/status"
    cat "$PIPES/stdout"
    cat "$PIPES/stderr" >&2
    return "$status"
}
"""


@dataclass
class Example:
    """A block of code, and the output that the page shows for it."""

    language: str
    code: str
    shown: str = ""


def examples_in(text):
    """Return a page's examples, in order."""
    examples, follows_an_example = [], False
    for language, body in re.findall(r"(?ms)^```(\w*)\n(.*?)^```|^#", text):
        if language in ("sh", "python"):
            examples.append(Example(language, body))
        elif language == "text" and follows_an_example:
            examples[-1].shown = body
        follows_an_example = language in ("sh", "python")
    return examples


def copy_data(text, folder):
    """Copy the files that a page's `data` comments name into the folder, or skip the test if ../shared is absent."""
    for entry in " ".join(re.findall(r"(?s)<!-- data: (.*?)-->", text)).split():
        if not SHARED.is_dir():
            pytest.skip("the tables in ../shared are absent")
        source, _, name = entry.partition("=")
        copy = folder / (name or Path(source).name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(SHARED / source, copy)
        os.utime(copy, (1e9, 1e9))  # a data set leaves a new file for later


def run_shell(script, command, folder):
    """Run a script whose `eigenline` is ``command``, and return what it prints. Any command that fails stops it."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as printed:
        pipes = Path(scratch)
        os.mkfifo(pipes / "arguments")
        os.mkfifo(pipes / "status")
        environment = clean_environment(EIGENLINE_HOME=command.home, PIPES=pipes)
        options = {"stdin": subprocess.DEVNULL, "stdout": printed, "stderr": printed, "cwd": folder, "env": environment}
        shell = subprocess.Popen(["bash", "-eo", "pipefail", "-c", _HAND_BACK + script], **options)
        try:
            while request := (pipes / "arguments").read_text():
                cwd, *arguments = request.split("\0")[:-1]
                done = command(*arguments, cwd=cwd)
                (pipes / "stdout").write_text(done.stdout)
                (pipes / "stderr").write_text(done.stderr)
                (pipes / "status").write_text(f"{done.returncode}\n")
            shell.wait(60)
        finally:
            shell.kill()
        printed.seek(0)
        output = printed.read()
    assert shell.returncode == 0, f"{script}\nprinted\n{output}"
    return output


def run_python(code, names, folder):
    """Run code with ``names`` as its globals, and return what it prints."""
    with chdir(folder), redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def assert_prints(printed, shown):
    """Check that the shown lines were printed, in order. A line may be wrapped differently, but no word cut short."""
    rest = " ".join(printed.split())
    for line in shown.splitlines():
        pattern = ".*?".join(re.escape(" ".join(part.split())) for part in line.split("..."))
        if pattern.replace(".*?", ""):
            found = re.search(rf"(?<!\S){pattern}(?!\S)", rest)
            assert found, f"The page shows\n{line}\nbut the example printed\n{printed}"
            rest = rest[found.end() :]
