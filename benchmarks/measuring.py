"""Timing, memory and scratch space."""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support import clean_environment


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="eigenline-bench-") as folder:
        yield Path(folder).resolve()


def best_of(work, times=3):
    seconds = []
    for _ in range(times):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def best_in_turns(works, times):
    """Taking turns, so that a slow spell of the machine falls on every side."""
    rounds = [[best_of(work, 1) for work in works] for _ in range(times)]
    return [min(seconds) for seconds in zip(*rounds, strict=True)]


def resident(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def measured(process, counted=lambda own: [own, *own.children(recursive=True)]):
    """A started command's seconds, and the peak resident bytes of it and its children together."""
    started, peak, own = time.perf_counter(), 0, psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, resident(counted(own)))
        time.sleep(0.05)
    return time.perf_counter() - started, peak


def warmed(path):
    """Read once, so that both sides find the file in the page cache. A URL is left alone."""
    if isinstance(path, str):
        return path
    with path.open("rb") as stream:
        while stream.read(2**24):
            pass
    return path


def command(cli, *arguments):
    seconds, peak = measured(process := cli.start(*arguments, stdout=subprocess.DEVNULL))
    assert process.returncode == 0, process.stderr.read()
    return seconds, peak


def ours(cli, path, *options):
    return command(cli, "run", warmed(path), *options, "--out", "result")


def plain(folder, path, *table):
    command = [sys.executable, Path(__file__).with_name("plain_script.py"), warmed(path), folder, *table]
    environment = clean_environment(
        PREFECT_HOME=folder / "prefect", PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS=120
    )
    seconds, peak = measured(
        process := subprocess.Popen(command, env=environment, cwd=folder, stderr=subprocess.DEVNULL)
    )
    assert process.returncode == 0
    return seconds, peak


def compare(what, own, peer_name, peer):
    print(
        f"{what}: {own:.3g} s; {peer_name} {peer:.3g} s; ours is {own / peer:.3g} of that, "
        f"{peer / own:.3g} times as fast"
    )
