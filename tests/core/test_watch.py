"""The watch's rates on simulated plants, and its statistics against numpy's."""

import warnings
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from eigenline.core import robust
from eigenline.core.watch.memory import Memory
from eigenline.core.watch.profile import Batch
from eigenline.core.watch.watch import Arrival, conclude, examine
from tests.support import Plant


def judge(memory, values, timed=True):
    batch = Batch(values, len(values), np.arange(float(len(values))) if timed else None)
    night = examine(memory, batch, Arrival(len(memory.nights), ""), (), 0.01)
    flags = night.limits.flags(values, None, None)
    return conclude(night, flags), flags.severity > 1


def simulate(serial, rows, timed, seeds, rare=0.0):
    """Ten nights from the start, and then three with each fault."""
    found = defaultdict(list)
    for seed in seeds:
        plant = Plant(seed, serial, rows, 12, rare)
        memory = Memory(tuple(plant.names))
        for _ in range(10):
            verdict, flagged = judge(memory, plant.values(), timed)
            memory = verdict.memory
            found["false alarms"].append(verdict.status == "alarm")
            found["flagged rows"].append(flagged.mean())
        for fault in ("rewired", "stuck", "shifted"):
            for column in plant.rng.integers(11, size=3):
                named = judge(memory, plant.with_fault(fault, column), timed)[0].columns
                found[fault].append(named[:1] == [plant.names[column]])
    return {name: np.mean(each) for name, each in found.items()}


@pytest.mark.parametrize(
    ("serial", "rows", "timed", "rare", "caught"),
    [(0, 600, False, 0.005, 0.95), (0.9, 1440, True, 0, 0.95), (0.9, 1440, False, 0, 0.95), (0.9, 288, True, 0, 0.8)],
)
def test_simulated_nights(serial, rows, timed, rare, caught):
    found = simulate(serial, rows, timed, range(100, 108), rare)
    assert found["flagged rows"] <= 0.02 and found["false alarms"] <= 0.05, found
    assert min(found[fault] for fault in ("rewired", "stuck", "shifted")) >= caught, found


cells = st.sampled_from([np.nan, 0.0, 1.0, -2.5, 1e15, 1e-15]) | st.floats(-1e6, 1e6, width=32)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(arrays(float, st.tuples(st.integers(1, 12), st.just(3)), elements=cells), st.floats(0, 1))
def test_quantiles_are_numpys(values, share):
    with warnings.catch_warnings(action="ignore"):
        wanted = np.nanquantile(values, share, 0)
    np.testing.assert_allclose(robust.quantile(values, share), wanted, rtol=1e-9, atol=0.5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(arrays(float, st.tuples(st.integers(1, 30), st.just(3)), elements=cells), min_size=2, max_size=7),
    st.booleans(),
    st.booleans(),
)
def test_any_nights_get_a_verdict_with_finite_figures(nights, timed, accept):
    memory = Memory(("a", "b", "c"))
    for values in nights:
        verdict, flagged = judge(memory, values, timed)
        memory = verdict.memory.accepting([each.id for each in verdict.incidents] * accept)
        assert len(flagged) == len(values)
        assert np.isfinite([(each.observed, each.usual, each.sigmas) for each in verdict.findings]).all()


def test_a_night_that_is_sent_again_after_it_is_forgotten_closes_no_incident():
    plant = Plant(rows=96)

    def observe(memory, day, values, replaces=None):
        batch = Batch(values, len(values), day * 86400 + 900.0 * np.arange(96), dated=True)
        night = examine(memory, batch, Arrival(day, "", replaces), (), 0.01)
        return conclude(night, night.limits.flags(values, batch.clock, None)).memory

    memory = Memory(tuple(plant.names))
    for day in range(40, 44):
        memory = observe(memory, day, plant.with_fault("stuck", 2) if day == 43 else plant.values())
    memory = observe(memory, 1, plant.values(), replaces=1)
    assert [each.finding.kind for each in memory.incidents if each.is_open] == ["stuck"]
