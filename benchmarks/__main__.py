"""python -m benchmarks [NAME...]"""

import importlib
import sys

NAMES = (
    "choosing_k",
    "k_series",
    "cross_validation",
    "gaps",
    "robust",
    "library",
    "real_tables",
    "reading",
    "vectors",
    "runs",
    "features",
    "deployment",
    "cluster",
    "drift_peer",
    "sql",
    "large_table",
    "rank_intervals",
    "monitoring",
    "row_limits",
    "faults",
    "operation",
    "pages",
)

sys.stdout.reconfigure(line_buffering=True)
for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}")
    importlib.import_module(f"benchmarks.{name}").main()
