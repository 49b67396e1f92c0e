"""Column names: made unique when a file is read, and matched whatever their spaces, case or Unicode form."""

import difflib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from eigenline.errors import InputError, option
from eigenline.words import listing, quoted

MOST_COLUMNS = 200_000


def folded(name: str) -> str:
    """Return a name without its spaces, letter case or Unicode variants, for loose matching."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def check_width(columns: int, where: str) -> None:
    """Raise InputError if a table has more than `MOST_COLUMNS` columns."""
    if columns > MOST_COLUMNS:
        raise InputError(f"{where} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Keep fewer columns.")


def unique(names: Sequence[str], number_duplicates: bool, where: str) -> list[str]:
    """Return the names trimmed and distinct. Duplicates are numbered or refused, and an empty name stays empty."""
    check_width(len(names), where)
    trimmed = [" ".join(filter(None, map(str.strip, name.splitlines()))) for name in names]
    taken, seen, result = set(trimmed), Counter[str](), []
    for position, name in enumerate(trimmed):
        seen[name] += 1
        if name and seen[name] > 1:
            if not number_duplicates:
                raise InputError(
                    f"{where}: columns {trimmed.index(name) + 1} and {position + 1} have the duplicate name "
                    f"{quoted(name)}. Rename one, or use {option('duplicate_names', 'number')}."
                )
            while (numbered := f"{name} ({seen[name]})") in taken:
                seen[name] += 1
            name = numbered
        result.append(name)
    return result


class Lookup:
    """Finds a name among a file's columns."""

    def __init__(self, names: Sequence[str], where: str) -> None:
        self._where = where
        self._exact = {name: position for position, name in enumerate(names) if name}

    @cached_property
    def _loose(self) -> dict[str, list[str]]:
        loose = defaultdict(list)
        for name in self._exact:
            loose[folded(name)].append(name)
        return loose

    def find(self, name: str) -> int | None:
        """Return the position of the column with this name, exactly or else loosely; None if there is none.

        Raises InputError if several match loosely.
        """
        if name in self._exact:
            return self._exact[name]
        alike = self._loose.get(folded(name), [])
        if len(alike) > 1:
            raise InputError(
                f"{self._where}: {quoted(name)} could be {listing(map(quoted, alike))}. "
                "Spell it exactly as one of them."
            )
        return self._exact[alike[0]] if alike else None

    def find_all(self, names: Sequence[str]) -> list[int | None]:
        """Return each name's position, or None where it has none. No two names get the same position."""
        exact = {self._exact[name] for name in names if name in self._exact}
        found = [self.find(name) for name in names]
        claims = Counter(found)
        return [
            position if name in self._exact or (position not in exact and claims[position] == 1) else None
            for name, position in zip(names, found, strict=True)
        ]

    def require(self, name: str, purpose: str) -> int:
        """Return a column's position, or raise InputError naming the ``option`` that asked for it and a near match."""
        position = self.find(name)
        if position is None:
            close = difflib.get_close_matches(name, list(self._exact)[:5000], 1)
            hint = f"Did you mean {quoted(close[0])}?" if close else f"It has {listing(map(quoted, self._exact), 12)}."
            raise InputError(f"{self._where} has no column {quoted(name)} ({purpose}). {hint}")
        return position
