"""Which runs count against the two that may compute at once."""

import os
from types import SimpleNamespace

import pytest

from eigenline.runtime import slots


@pytest.fixture
def looks(monkeypatch):
    """Return what is allowed after so many seconds of runs that each use the given share of a core."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(slots, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def look(shares, seconds):
        monkeypatch.setattr(slots, "_cpu_seconds", lambda pid: shares[pid] * clock.now)
        following = slots.RunSlots()
        for clock.now in range(0, seconds + 1, 2):
            allowed = following.allowed(range(len(shares)))
        assert following.allowed([]) == 2
        return allowed

    return look


@pytest.mark.parametrize(
    ("shares", "seconds", "allowed"),
    [
        ([1, 0.3], 300, 2),
        ([0.01, 0.01], 6, 2),
        ([0.01, 0.01], 20, 4),
        ([1, 0], 20, 3),
        ([1, 1], 620, 4),
        ([0] * 8, 20, 8),
    ],
)
def test_a_run_that_waits_or_takes_long_gives_way(looks, shares, seconds, allowed):
    assert looks(shares, seconds) == allowed


def test_processor_time_is_that_of_the_process():
    assert slots._cpu_seconds(os.getpid()) >= os.times().user - 0.5 > 0
