"""One pause for a data set: `paused` in its TOML file, which its switches in Prefect both show and set.

Prefect has a switch for the deployment and one for each schedule. A deployment's description records how we last
left them, which tells a change in Prefect from one in the file, even across a restart.
"""

from prefect.client.schemas.responses import DeploymentResponse

from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError

PAUSED = "Paused. Switch it on here, or run `eigenline resume`. "  # how the description then starts


def adopt_switches(store: DataSetStore, deployment: DeploymentResponse) -> bool:
    """Write a pause or a resumption that was made in Prefect to the TOML file, and return whether a switch has moved.

    If the file has said otherwise since, it wins. An invalid file is left alone.
    """
    was_paused = (deployment.description or "").startswith(PAUSED)
    switched_off = [deployment.paused]
    if deployment.schedules:
        switched_off.append(not any(schedule.active for schedule in deployment.schedules))
    if all(off == was_paused for off in switched_off):
        return False
    try:
        dataset = store.read()
    except InputError:
        return False
    moved_at = max(part.updated.timestamp() for part in (deployment, *deployment.schedules) if part.updated)
    file_spoke_last = "paused" in dataset.model_fields_set and store.definition.stat().st_mtime > moved_at
    if dataset.paused == was_paused and not file_spoke_last:
        store.edit("paused", not was_paused)
    return True
