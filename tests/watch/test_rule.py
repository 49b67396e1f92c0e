"""The watch's rates on simulated plants, and its statistics against numpy's."""

import os
import re
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from eigenline import Watch
from eigenline.core import quantiles
from eigenline.errors import InputError
from eigenline.formats.watch import read_memory, write_memory
from eigenline.watch import tuning
from eigenline.watch.batch import Batch
from eigenline.watch.incidents import Fault
from eigenline.watch.judging import Options, judged
from eigenline.watch.memory import Arrival, Memory
from eigenline.watch.metrics import METRICS, PLAIN, UP, Metric
from tests.streams import Sensors
from tests.support import Plant


def judge(memory, values, timed=True, number=None):
    names, number = tuple(f"s{at:02}" for at in range(values.shape[1])), number or len(memory.nights) + 1
    times = np.arange(float(len(values))) if timed else None
    batch = Batch(names, values, np.ones(len(names), bool), len(values), times)
    examined, verdict = judged(memory, batch, Arrival(f"{number:03}", f"night {number}"), Options())
    return verdict, examined.limits.flags(examined.night.batch.cells, None).severity > 1


def simulate(serial, rows, timed, seeds, rare=0.0):
    """Ten nights from the start, and then three with each fault."""
    found = defaultdict(list)
    for seed in seeds:
        plant = Plant(seed, serial, rows, 12, rare)
        memory = Memory()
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
    found = simulate(serial, rows, timed, range(100, 102), rare)
    assert found["flagged rows"] <= 0.02 and found["false alarms"] <= 0.05, found
    assert min(found[fault] for fault in ("rewired", "stuck", "shifted")) >= caught, found


cells = st.sampled_from([np.nan, 0.0, 1.0, -2.5, 1e15, 1e-15]) | st.floats(-1e6, 1e6, width=32)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(arrays(float, st.tuples(st.integers(1, 12), st.just(3)), elements=cells), st.floats(0, 1))
def test_quantiles_are_numpys(values, share):
    with warnings.catch_warnings(action="ignore"):
        wanted = np.nanquantile(values, share, 0)
    np.testing.assert_allclose(quantiles.quantile(values, share), wanted, rtol=1e-9, atol=0.5)


words = st.sampled_from([None, "", "a", "b", "7", "7.0", "NA", "{x}", "é", "1e99", "12345678901234567890"])
CELLS = {
    "number": cells,
    "whole": st.integers(-1, 3),
    "text": words,
    "flag": st.booleans(),
    "rising": None,
    "key": None,
}


@st.composite
def streams(draw):
    """A few nights of a table with columns of every kind, which may be absent, and times that may do anything."""
    kinds = ["number", "number", *draw(st.lists(st.sampled_from(list(CELLS)), max_size=4))]
    step, nights = draw(st.sampled_from([None, "0s", "1h", "1D"])), []
    for day in draw(st.lists(st.integers(0, 9), min_size=2, max_size=7)):
        rows = draw(st.sampled_from([1, 2, 5, 12, 25]))
        counted = {"rising": 100 * day + np.arange(rows) ** 1.5, "key": [f"k{row}" for row in range(rows)]}
        night = pd.DataFrame(
            {
                f"{kind}{at}": counted[kind]
                if kind in counted
                else draw(arrays(object, rows, elements=CELLS[kind])).tolist()
                for at, kind in enumerate(kinds)
                if at < 2 or draw(st.integers(0, 15))
            }
        )
        if not nights:  # which must have two columns that vary
            night[["number0", "number1"]] = np.random.default_rng(0).normal(size=(rows, 2))
        if step:
            night["time"] = pd.Timestamp("2026-01-28") + pd.Timedelta(days=day) + pd.Timedelta(step) * np.arange(rows)
        nights.append((night, draw(st.booleans())))
    return nights


@settings(
    max_examples=int(os.environ.get("EXAMPLES", 25)),
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(streams())
def test_any_valid_table_gets_a_verdict_and_its_memory_can_be_stored(tmp_path, nights):
    watch = Watch(time="time" if "time" in nights[0][0] else "")
    for night, accept in nights:
        try:
            verdict = watch.observe(night)
        except InputError:  # the table is not valid
            continue
        assert len(verdict.flagged) == len(night) and not re.search(r"\b(nan|inf)\b", verdict.verdict), verdict.verdict
        if accept:
            watch.ack()
        write_memory(watch._memory, tmp_path)
        stored, watch._memory = watch.incidents, read_memory(tmp_path)
        assert watch.incidents == stored


def test_a_night_that_is_sent_again_after_it_is_forgotten_closes_no_incident():
    plant, memory = Plant(rows=96), Memory()
    for day in range(40, 44):
        memory = judge(memory, plant.with_fault("stuck", 2) if day == 43 else plant.values(), number=day)[0].memory
    verdict = judge(memory, plant.values(), number=1)[0]
    assert [each.finding.kind for each in verdict.memory.incidents if each.is_open] == ["stuck"]
    assert verdict.incidents == ()


def test_a_new_alarm_is_one_row_of_the_table_with_its_function(monkeypatch):
    def thirteens(night):
        return night.by_column((night.batch.cells == 13).sum(0).astype(float))

    row = Metric("thirteens", "unlucky", thirteens, PLAIN, UP, 0.2, Fault.CHANGE, "{column} has {value} thirteens")
    monkeypatch.setitem(METRICS, row.name, row)
    watch, stream = Watch(time="time"), Sensors()
    for _ in range(4):
        watch.observe(stream.night())
    night = stream.night()
    night.loc[[5, 50, 100], "a"] = 13
    verdict = watch.observe(night)
    assert verdict.verdict.startswith("a has 3 thirteens") and verdict.incidents[0]["kind"] == "unlucky"
    value, low, high = watch._memory.history(("thirteens", "a", "")).T
    assert value.tolist() == [0, 0, 0, 0, 3] and low[-1] < 0 < high[-1] < 3


def test_there_are_at_most_sixty_tuned_numbers():
    named = {name: value for name, value in {**vars(tuning), **vars(tuning.Least)}.items() if name.isupper()}
    assert len(named) <= 60 and {metric.least for metric in METRICS.values()} <= set(named.values())


def test_a_new_reference_ends_a_creep():
    rng, memory, told = np.random.default_rng(0), Memory(), []
    for day in range(23):
        batch = Batch(("a", "b"), rng.normal(size=(50, 2)), np.ones(2, bool), 50)
        if day == 20:  # as if the column had crept since the reference was new
            memory = evolve(memory, anchors={"a": -6.0})
        verdict = judged(memory, batch, Arrival(f"{day:02}", ""), Options(reference=1 if day < 22 else 2))[1]
        memory = verdict.memory
        told += [(day, each.finding.kind, each.state) for each in verdict.incidents]
    assert told == [(20, "drift", "open"), (21, "drift", "open"), (22, "drift", "ended")]
