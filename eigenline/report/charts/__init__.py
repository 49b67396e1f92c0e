"""Vega-Lite descriptions of the charts."""

from eigenline.report.charts.components import columns, spectrum
from eigenline.report.charts.rows import biplot, projection
from eigenline.report.charts.scores import methods, prediction, predictions
from eigenline.report.charts.theme import CONFIG, Spec
from eigenline.report.charts.watching import monitoring

__all__ = [
    "CONFIG",
    "Spec",
    "biplot",
    "columns",
    "methods",
    "monitoring",
    "prediction",
    "predictions",
    "projection",
    "spectrum",
]
