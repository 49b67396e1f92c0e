"""Helpers for the tests and the benchmarks: running the command and servers, and making and reading tables."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy.signal import lfilter

from eigenline.runtime.environment import PRIVATE

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
REFERENCE = SHARED / "reference"
BIN = Path(sys.executable).parent


def clean_environment(**more):
    """Return the environment for a child process, without the variables that point at the tests' shared servers."""
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("PREFECT", "MLFLOW", "EIGENLINE"))
    }
    return (
        kept
        | PRIVATE
        | {"PATH": f"{BIN}{os.pathsep}{kept['PATH']}"}
        | {name: str(value) for name, value in more.items()}
    )


def shared_prefect(home):
    """Return the variables with which a process in this home uses the Prefect server that the tests share."""
    address = {name: os.environ[name] for name in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING")}
    return address | {"PREFECT_HOME": home / "prefect"}


class Cli:
    """Runs the installed command as a process, with this home, in the folder above it."""

    def __init__(self, home, **environment):
        self.home, self.environment = Path(home), environment

    def start(self, *arguments, **options):
        """Start a command, and return its process."""
        environment = clean_environment(EIGENLINE_HOME=self.home, **self.environment)
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.home.parent} | options
        return subprocess.Popen([BIN / "eigenline", *map(str, arguments)], env=environment, text=True, **options)

    def __call__(self, *arguments, **options):
        """Run a command to its end, check that it printed no traceback, and return the `CompletedProcess`."""
        process = self.start(*arguments, **options)
        output, errors = process.communicate(timeout=900)
        assert "Traceback" not in errors, errors
        return subprocess.CompletedProcess(arguments, process.returncode, output, errors)

    def json(self, *arguments, status=0):
        """Run a command with --json, check its exit status, and return what it printed, parsed."""
        done = self(*arguments, "--json")
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    def query(self, library, sql):
        """Return the rows of a query on the home's "prefect" or "mlflow" database."""
        with closing(sqlite3.connect(self.home / library / f"{library}.db", timeout=30)) as connection:
            return connection.execute(sql).fetchall()

    def processes(self):
        """Return the live processes that were started with this home."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("EIGENLINE_HOME") == str(self.home) and process.status() != "zombie":
                    found.append(process)
        return found


def expected(name):
    """Return R's answers for the reference table of this name."""
    return json.loads((REFERENCE / "expected" / f"{name}.json").read_text())


class Summary(dict):
    """A summary that keeps the library's result, whose tables `output` then takes from memory."""

    def __init__(self, result):
        super().__init__(result.summary)
        self.result = result


def run(table, **settings):
    """Return the summary of `analyze`: what the `run` fixture gives, but with no flow, server or result folder."""
    from eigenline import analyze

    return Summary(analyze(table, **settings))


def output(summary, name):
    """Return one table of a result as a frame, by its file name, such as "ranking.csv"."""
    if isinstance(summary, Summary):
        return summary.result.scores if name == "scores.parquet" else summary.result.table(name.removesuffix(".csv"))
    path = Path(summary["result"], name)
    return pd.read_csv(path) if name.endswith(".csv") else pd.read_parquet(path)


def factor_table(rows=200, columns=8, factors=2, seed=0, noise=0.4):
    """Return a frame of columns x0, x1... that are mixtures of a few random factors, plus noise."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, factors)) @ rng.normal(size=(factors, columns)) + noise * rng.normal(
        size=(rows, columns)
    )
    return pd.DataFrame(values, columns=[f"x{number}" for number in range(columns)])


class Plant:
    """Simulated sensors s00, s01... that follow three causes. ``serial`` is each row's correlation with the last."""

    def __init__(self, seed=0, serial=0.0, rows=600, columns=10, rare=0.0):
        self.rng, self.serial, self.rows = np.random.default_rng(seed), serial, rows
        self.rare = rare
        self.mixing = self.rng.normal(size=(3, columns))
        self.deviation = np.sqrt((self.mixing**2).sum(0) + 0.4**2)
        self.names = [f"s{number:02}" for number in range(columns)]

    def values(self):
        """Return a new night's readings, as an array of rows by sensors."""
        shocks = self.rng.normal(size=(self.rows + 100, 3 + len(self.names)))
        series = lfilter([np.sqrt(1 - self.serial**2)], [1, -self.serial], shocks, axis=0)[100:]
        values = series[:, :3] @ self.mixing + 0.4 * series[:, 3:]
        if self.rare:  # the last column marks a rare event
            values[:, -1] = self.rng.random(self.rows) < self.rare
        return values

    def night(self):
        """Return a new night's readings, as a frame."""
        return pd.DataFrame(self.values(), columns=self.names)

    def with_fault(self, kind, column):
        """Return a new night's array in which one column is "rewired", "stuck" or, for any other kind, shifted."""
        values = self.values()
        faulty = {"rewired": self.values()[:, column], "stuck": values[0, column]}
        values[:, column] = faulty.get(kind, values[:, column] + 3 * self.deviation[column])
        return values


def drop(content, path, minutes_ago=5.0):
    """Write text, bytes or a frame to a file that seems to have arrived a while ago, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, str | bytes) else content.to_csv(index=False)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    os.utime(path, (time.time() - 60 * minutes_ago,) * 2)
    return path


def free_port():
    """Return a loopback port on which nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120):
    """Call ``condition`` until it gives something true, and return that. Fails after so many seconds."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return found


def listens(port):
    """Return whether a server accepts connections on this loopback port."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(*command, port=None, cwd=None, **environment):
    """Start a process, wait until it listens on ``port`` if one is given, and end it and its children afterwards."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(list(map(str, command)), env=clean_environment(**environment), cwd=cwd, **quiet)
    try:
        if port:
            wait_for(lambda: listens(port) or process.poll() is not None)
            assert process.poll() is None, f"{command[0]} did not start"
        yield process
    finally:
        with suppress(psutil.Error):
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.Error):
                    each.kill()
        process.wait()


def read(path, *more, **settings):
    """Return a table as a run has it after reading and validating, with no flow."""
    from eigenline.pipeline.analysis import Analysis
    from eigenline.schemas.settings import Settings

    return Analysis(list(map(str, (path, *more))), Settings(**settings), key="").checked


def numbers(checked):
    """Return the numeric features of what `read` gave, as a frame."""
    frame = pd.DataFrame(checked.stats.sample.values, columns=checked.stats.names)
    return frame.drop(columns=list(checked.columns.constants))


@contextmanager
def up(cli):
    """Run `eigenline up` on free ports. Yields the servers' addresses, the password, and what it printed."""
    ports = {"prefect": free_port(), "mlflow": free_port(), "overview": free_port()}
    process = cli.start("up", *(f"--{name}-port={port}" for name, port in ports.items()))
    try:
        lines = []
        while "Eigenline is up" not in (line := process.stdout.readline()):
            assert line, process.stderr.read()
            lines.append(line)
        password = (cli.home / "password").read_text().strip()
        assert password not in "".join(lines)
        assert lines[1].split() == ["Overview", f"http://127.0.0.1:{ports['overview']}"]
        yield {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}, password, "".join(lines)
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(60)
    assert process.returncode == 0
    assert cli.processes() == []
