"""Keeps a Prefect deployment for each data set and each on-demand flow, and runs what they schedule."""

import asyncio
import json
import logging
from contextlib import suppress
from typing import Any

from prefect import get_client
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType
from tzlocal import get_localzone_name

from eigenline import flows
from eigenline.datasets.store import DataSetStore, key_of
from eigenline.errors import InputError
from eigenline.flows.crashes import sweep
from eigenline.formats import durable
from eigenline.runtime import environment
from eigenline.tracking.tracker import ON_DEMAND, Tracker

_POLL_SECONDS = 2
_AT_ONCE = 2
log = logging.getLogger("eigenline")


async def serve() -> None:
    # Schedules stay on while we are down: each run handles whatever is pending, so a late one does no harm.
    runner = Runner(
        "eigenline", query_seconds=_POLL_SECONDS, prefetch_seconds=0.001, limit=_AT_ONCE, pause_on_shutdown=False
    )
    for flow in (flows.run, flows.apply, flows.compare):
        await _deploy(runner, flow, f"{flow.name.removeprefix('eigenline-')} on demand")
    schedules = await _follow_definitions(runner, None)
    links = {"Prefect": f"{get_current_settings().ui_url}/deployments", "MLflow": Tracker(ON_DEMAND).table_url}
    links |= {f"MLflow, {name}": Tracker(name).table_url for name in schedules}
    durable.write_whole(environment.links_file(), json.dumps(links))
    running = asyncio.ensure_future(runner.start())
    while not running.done():
        await asyncio.wait([running], timeout=_POLL_SECONDS)
        schedules = await _follow_definitions(runner, schedules)
        await asyncio.to_thread(sweep)
    running.result()


async def _deploy(runner: Runner, flow: Any, name: str, **options: Any) -> None:
    await runner.aadd_deployment(await flow.ato_deployment(name, entrypoint_type=EntrypointType.MODULE_PATH, **options))


async def _follow_definitions(runner: Runner, known: dict[str, str] | None) -> dict[str, str]:
    """Bring the deployments into line with the TOML files. One that has become invalid keeps its last schedule."""
    schedules, earlier = {}, known or {}
    for store in DataSetStore.every():
        try:
            dataset = store.read()
        except InputError as error:
            schedules[store.name] = str(error)
            if earlier.get(store.name) != str(error):
                log.error("%s", error)
            continue
        zone = dataset.timezone or get_localzone_name()
        schedules[store.name] = key_of({"cron": dataset.cron, "zone": zone})
        if earlier.get(store.name) != schedules[store.name]:
            await _deploy(
                runner,
                flows.nightly,
                store.name,
                schedule=Cron(dataset.cron, timezone=zone),
                parameters={"name": store.name},
            )
    if known is None or set(earlier) - set(schedules):
        async with get_client() as client:
            for deployment in await client.read_deployments():
                ours = deployment.entrypoint == "eigenline.flows.datasets.nightly" and not deployment.work_pool_name
                if ours and deployment.name not in schedules:
                    with suppress(ObjectNotFound):
                        await client.delete_deployment(deployment.id)
    return schedules
