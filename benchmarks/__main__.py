"""python -m benchmarks [NAME...]"""

import importlib
import sys

NAMES = (
    "choosing_k",
    "cross_validation",
    "gaps",
    "library",
    "reading",
    "runs",
    "sql",
    "rank_intervals",
    "monitoring",
    "row_limits",
    "faults",
    "operation",
)

for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
