"""The Prefect flows: the order of the steps, and their parameters."""

from eigenline.runtime import environment

environment.use_own_defaults()  # a worker imports the flows without our command

# ruff: noqa: E402
from eigenline.flows.comparison import compare
from eigenline.flows.datasets import nightly
from eigenline.flows.on_demand import apply, run

__all__ = ["apply", "compare", "nightly", "run"]
