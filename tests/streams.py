"""A simulated stream with a daily rhythm, for the tests of the watch."""

import numpy as np
import pandas as pd


class Sensors:
    """Columns a, b, c... driven by the time of day and by two causes, a day at a time from Monday 2 March 2026."""

    def __init__(self, rows=144, columns=6, seed=0):
        self.rows, self.rng, self.day = rows, np.random.default_rng(seed), 0
        self.names = [*"abcdef", *(f"x{number}" for number in range(6, columns))]
        self.weights = self.rng.uniform(0.5, 1.5, (3, columns)) * self.rng.choice([-1, 1], (3, columns))

    def night(self):
        clock = np.arange(self.rows) / self.rows
        causes = np.column_stack([np.sin(2 * np.pi * clock), self.rng.normal(size=(self.rows, 2))])
        values = causes @ self.weights + 0.2 * self.rng.normal(size=(self.rows, len(self.names)))
        frame = pd.DataFrame(values + 10 * np.arange(1, len(self.names) + 1), columns=self.names)
        frame.insert(0, "time", pd.Timestamp("2026-03-02") + pd.to_timedelta(self.day + clock, "D").round("s"))
        self.day += 1
        return frame
