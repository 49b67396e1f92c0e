"""What the process is doing now. The pipeline writes it and the terminal, if there is one, shows it."""

import threading


class Progress:
    """The current step, and the rows it has visited."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._step, self._rows = "starting", 0

    def begin(self, step: str) -> None:
        """Name the step that is starting, and count its rows from 0."""
        self._step, self._rows = step, 0

    def advance(self, rows: int) -> None:
        """Add to the rows that the current step has visited. Any thread may call this."""
        with self._lock:
            self._rows += rows

    def __str__(self) -> str:
        return f"{self._step}: {self._rows:,} rows" if self._rows else self._step


progress = Progress()
