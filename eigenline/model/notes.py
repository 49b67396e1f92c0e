"""Something that a step noticed. `report.sentences.notes` has the sentence for each topic."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

from attrs import Factory, frozen


class Topic(Enum):
    """The kinds of thing that a note can be about."""

    NO_STRUCTURE = auto()
    ONLY_DRIFT = auto()
    K_CAPPED = auto()
    STILL_RISING = auto()
    NO_TARGET = auto()
    COPIES = auto()
    TARGET_COPIED = auto()
    MOSTLY_EMPTY = auto()
    BY_AVERAGE_TARGET = auto()
    TELLING_GAPS = auto()
    CODED_CATEGORIES = auto()
    MAY_BE_COUNTS = auto()
    TARGET_IS_NUMBERS = auto()
    TARGET_IS_CLASSES = auto()
    RARE_CLASSES = auto()
    CLASSES_ALIKE = auto()
    CIRCLES = auto()
    IDS_DIFFER = auto()


@frozen
class Note:
    """One thing that a step noticed: its topic, the columns concerned, and the figures that its sentence needs."""

    topic: Topic
    columns: Sequence[str] = ()
    figures: Mapping[str, Any] = Factory(dict)
