"""`Watch`: the nightly watch for batches in Python, with no server and no home folder."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import field, frozen
from numpy.typing import NDArray

from eigenline.errors import InputError
from eigenline.library.result import origin_of
from eigenline.pipeline.monitor import nights
from eigenline.pipeline.validate.fetching import fetch, is_in_a_database
from eigenline.report.sentences import alarms
from eigenline.schemas.building import build
from eigenline.schemas.settings import Watching
from eigenline.sources.visiting import Visitor
from eigenline.watch.memory import Memory


@frozen(eq=False)
class Verdict:
    """What `Watch` says of one night: whether it alarms, why, and which rows it flagged."""

    status: str  # "alarm" if something new began on this night, else "ok"
    verdict: str  # in one sentence
    columns: list[str]  # most to blame first
    flagged: NDArray[np.bool_] = field(repr=False)  # for each row, in the batch's order
    incidents: list[dict[str, Any]] = field(repr=False)  # open, or closed on this night; as in summary.json

    def __str__(self) -> str:
        return f"{self.status}: {self.verdict}"


class Watch:
    """Judges each night against what the nights before it did, exactly as ``eigenline nightly`` does.

    A batch is a pandas or Polars frame, an Arrow table, a path or a URL. The keywords are the options of `run`,
    such as ``time``, ``id`` and ``exclude``, and ``holidays``. A column in ``mute`` never alarms.
    A watch can be pickled.
    """

    def __init__(self, *, mute: str | Sequence[str] = (), **settings: Any) -> None:
        if settings.get("out") or settings.get("to"):
            raise InputError("Watch writes nothing, so it takes no out or to. `analyze` and a data set do.")
        asked = build(Watching, settings | {"mute": [mute] if isinstance(mute, str) else list(mute)}, "Watch")
        self._reader, self._options = nights.Reader(nights.for_nights(asked.settings())), nights.options_of(asked)
        self._memory = Memory()

    def judge(self, batch: Any) -> Verdict:
        """Return the verdict on a night. Nothing is learned from it."""
        return _verdict(self._watch(batch)[0])

    def observe(self, batch: Any) -> Verdict:
        """Return the verdict on a night, and learn from it. A night with the times of an earlier one replaces that."""
        night, self._reader = self._watch(batch)
        self._memory = night.verdict.memory
        return _verdict(night)

    @property
    def incidents(self) -> list[dict[str, Any]]:
        """Return the open incidents, each as a dict like those of summary.json."""
        counters = self._memory.nights[-1].counters if self._memory.nights else ()
        return alarms.described(
            (incident for incident in self._memory.incidents if incident.is_open), counters=counters
        )

    def ack(self, incident: int | None = None) -> None:
        """Accept an open incident, by its id, as the new normal. By default all of them."""
        ids = [entry["id"] for entry in self.incidents if incident in (None, entry["id"])]
        if incident is not None and not ids:
            raise InputError(f"No incident {incident} is open. `Watch.incidents` lists those that are.")
        self._memory = self._memory.accepting(ids)

    def _watch(self, batch: Any) -> tuple[nights.WatchedNight, nights.Reader]:
        origin, settings = origin_of(batch), self._reader.settings
        reader, checked = self._reader.read(fetch(origin, settings) if is_in_a_database(origin, settings) else origin)
        return nights.watch_table(checked, nights.Past(self._memory, None, self._options), Visitor()), reader


def _verdict(night: nights.WatchedNight) -> Verdict:
    sentence = alarms.night_sentence(night)
    return Verdict(night.verdict.status, sentence, night.verdict.columns, night.flagged, alarms.incidents(night))
