"""A batch against the reference: the verdict of `apply`, and the summary's ``drift``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve
from scipy.special import chdtri

from eigenline.core.orientation import match_to_reference, principal_angles
from eigenline.core.sampling import evenly_spaced
from eigenline.model.model import Model
from eigenline.model.reference import FittedRows
from eigenline.pipeline.fit.choice import Choice
from eigenline.pipeline.monitor import known_outliers
from eigenline.pipeline.monitor.flagging import Monitoring
from eigenline.pipeline.monitor.nights import WatchedNight
from eigenline.pipeline.monitor.watched import batch_of
from eigenline.pipeline.validate.validation import Checked
from eigenline.sources.block import Block
from eigenline.watch import fitted as blocks
from eigenline.watch.incidents import Finding
from eigenline.watch.rows import Flags
from eigenline.watch.tuning import FITTED_CELLS, FITTED_ROWS, LEAST_ROWS, SETTLED

_LARGE_GAP = 0.2  # of a column, from which the summary lists it
_STRUCTURAL = ("swapped", "misjoined", "relation", "loosened")


def fitted_rows(checked: Checked, model: Model) -> FittedRows:
    """Return a bounded sample of a table's rows, in their order, without those that are known to be far out."""
    sample = checked.lines.sample
    most = max(FITTED_CELLS // len(model.columns.names), FITTED_ROWS)
    block = known_outliers.other_rows(model, sample.take(evenly_spaced(np.arange(len(sample)), most)))
    return FittedRows(block, model.monitor.measure(model.preparation.encoding.encode(block))[1], checked.rows)


def _drawn_rows(model: Model) -> FittedRows:
    """Return normal rows with the model's means and covariances, for a model that comes without its fitted rows."""
    spectrum, rng = model.spectrum, np.random.default_rng(0)
    root = spectrum.root
    scaled = rng.normal(size=(FITTED_ROWS, root.shape[1])) @ root.T
    scaled += rng.normal(size=scaled.shape) * np.sqrt((model.scaling.spread**2 - (root**2).sum(1)).clip(0))
    features = model.scaling.undo(scaled)
    block = Block(model.as_inputs(features), np.arange(FITTED_ROWS))
    return FittedRows(block, model.monitor.measure(features)[1], FITTED_ROWS)


def against_the_model(rows: Monitoring, checked: Checked, model: Model, fitted: FittedRows | None) -> list[Finding]:
    """Return what the watch finds in a batch whose past is the fitted rows. The model's limits flag its rows."""
    past = fitted or _drawn_rows(model)
    sample = known_outliers.other_rows(model, checked.lines.sample)
    sample = evolve(sample, text={name: sample.text[name] for name in past.block.text})
    batch, earlier = (
        batch_of(block, model.columns, count, False, set(past.block.text))
        for block, count in ((sample, checked.rows), (past.block, past.rows))
    )
    # Rows under the limit count as on it, since only the flagged ones are all at hand.
    limit = float(chdtri(len(batch.names), model.monitor.rate))
    flags = Flags(rows.rows.news, np.maximum(rows.rows.news, 1) * limit, np.full(len(rows.rows.news), -1), limit)
    if rows.rows.worst:
        many = rows.rows.blamed.total() > 2 * rows.rows.worst.rows and flags.severity.max() < rows.rows.blamed.total()
        lead = rows.rows.blamed.most_common(1)[0][0] if many else rows.rows.worst.blame
        flags.blamed[:] = 2 * batch.names.index(lead.column) if lead.column in batch.names else 0
    metrics = blocks.OF_A_BATCH if fitted else blocks.OF_MOMENTS
    return list(
        blocks.against_fitted_rows(batch, flags, earlier, np.maximum(past.severity, 1) * limit, metrics).findings
    )


def with_drift(
    rows: Monitoring,
    findings: Sequence[Finding],
    checked: Checked,
    model: Model,
    choice: Choice,
    night: WatchedNight | None,
) -> Monitoring:
    """Return the flagged rows with the findings, and with figures on how the batch differs from the reference."""
    serial, enough = np.median(model.monitor.baseline.persistence), checked.rows >= LEAST_ROWS
    effective = 1 / (1 / checked.rows + 1 / model.spectrum.rows) / float(serial)
    matched, congruence = match_to_reference(choice.evidence.spectrum, model.spectrum, model.k, effective)
    scaling, mine = model.scaling, choice.evidence.scaling
    varies = (scaling.deviation > 0) & (mine.deviation > 0)
    shifts = mine.mean.minus(scaling.mean) / np.where(scaling.deviation > 0, scaling.deviation, scaling.scale)
    ratios = np.abs(np.log(mine.deviation[varies] / scaling.deviation[varies]))
    has_angle = enough and np.isfinite(matched).all()
    found = _by_kind(findings, enough) | {
        "gaps": _large_gaps(checked),
        "angle": principal_angles(model.spectrum.loadings[:, : model.k], matched)[0] if has_angle else None,
        "congruence": congruence,
        "flagged_share": rows.rows.blamed.total() / checked.rows,
        "largest_mean_shift": np.nanmax(np.abs(shifts), initial=0),
        "largest_scale_ratio": np.exp(ratios.max(initial=0)) if enough else None,
        "k_changed": choice.k != model.k and choice.rule == model.k_rule and enough,
        "calibrating": bool(night and night.earlier_nights < SETTLED),
        "normal_nights": night.earlier_nights if night else 0,
    }
    return evolve(rows, findings=findings, drift=found, matched=matched)


def _by_kind(findings: Sequence[Finding], structure_measured: bool) -> dict[str, Any]:
    """Return the summary's ``drift`` keys that list the findings by their kind."""

    def of(*kinds: str) -> dict[str, Finding]:
        return {name: finding for finding in findings if not kinds or finding.kind in kinds for name in finding.columns}

    spreads = {name: finding.observed / finding.usual for name, finding in of("spread").items()}
    return {
        "changed": bool(findings),
        "columns": list(of()),
        "mean_shifts": {name: finding.sigmas for name, finding in of("level", "relation").items() if finding.sigmas},
        "scale_ratios": spreads | {name: finding.figures[0] for name, finding in of("unit").items()},
        "stuck": list(of("stuck")),
        "stuck_share": max(((*finding.figures, finding.observed)[0] for finding in of("stuck").values()), default=None),
        "constants_moved": [
            name for name, finding in of("level").items() if finding.key[0] == "level" and not finding.sigmas
        ],
        "structure_changed": bool(of(*_STRUCTURAL)) if structure_measured else None,
        "structure_columns": list(of(*_STRUCTURAL)),
        "rows_unusual": bool(of("episode", "key")),
    }


def _large_gaps(checked: Checked) -> dict[str, float]:
    shares = {name: cells / checked.rows for name, cells in checked.filled.items() if cells >= LEAST_ROWS}
    return {name: shares[name] for name in sorted(shares, key=lambda name: -shares[name]) if shares[name] >= _LARGE_GAP}
