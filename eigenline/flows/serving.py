"""Keeps a Prefect deployment for each data set and each on-demand flow, and runs what they schedule.

Several homes may share a Prefect server, so each tags its deployments and touches no others.
"""

import asyncio
import json
import logging
import shlex
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psutil
from httpx import HTTPError
from prefect import get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import DeploymentFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType
from tzlocal import get_localzone_name

from eigenline import flows
from eigenline.datasets.overview import Timetable, links
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, ServiceError, explain
from eigenline.flows import overview
from eigenline.flows.crashes import close_killed_runs
from eigenline.flows.forms import nightly_run_name
from eigenline.flows.pausing import PAUSED, adopt_switches
from eigenline.formats import durable
from eigenline.runtime import compat, environment, home, startup
from eigenline.runtime.liveness import under_way
from eigenline.runtime.slots import AT_ONCE, FIXED_LIMIT, RunSlots
from eigenline.tracking.tracker import ON_DEMAND, Tracker
from eigenline.words import quoted

_POLL_SECONDS = 2
_ANSWER_SECONDS = 30  # that somebody waits for Prefect to take a run
_LAST_WORDS_SECONDS = 60  # that a run has after its deadline, to stop by itself
_MOST_LINKS = 8  # with more, the overview's would scroll out of sight
_HOME_TAG = "eigenline-home-"
log = logging.getLogger("eigenline")


async def serve(listener: socket.socket) -> None:
    """Deploy the flows, then run what falls due, follow the TOML files and serve the overview, until ended."""
    standby = None
    if environment.prefect_is_own() and compat.is_tested("prefect"):
        standby = compat.Standby(startup.command("flow"))
    limit = AT_ONCE if standby else FIXED_LIMIT
    # Schedules stay on while we are down: each run handles whatever is pending, so a late one does no harm.
    runner = Runner(
        "eigenline", query_seconds=_POLL_SECONDS, prefetch_seconds=0.001, limit=limit, pause_on_shutdown=False
    )
    await deploy_forms(runner, present=())
    deployed = await follow_definitions(runner, None, await own_deployments())
    overview.start(listener, _timetables, run_now)
    printed = {"Overview": environment.own_url("overview"), "Prefect": f"{links().prefect}/deployments"}
    printed["MLflow"] = environment.mlflow_ui_url()
    with suppress(ServiceError):  # the schedules run without it
        printed["MLflow"] = Tracker(ON_DEMAND).table_url
        printed |= {f"MLflow, {name}": Tracker(name).table_url for name in list(deployed)[:_MOST_LINKS]}
    durable.write_whole(environment.links_file(), json.dumps(printed))
    running = asyncio.ensure_future(runner.start())
    supervising = asyncio.ensure_future(_supervise(runner, standby))
    while not running.done() and not supervising.done():
        if standby:
            await standby.replenish()
        await asyncio.wait([running], timeout=_POLL_SECONDS)
        with suppress(HTTPError, ObjectNotFound):  # Prefect is being restarted, or somebody is deleting there
            in_prefect = await own_deployments()
            await deploy_forms(runner, in_prefect)
            deployed = await follow_definitions(runner, deployed, in_prefect)
        await asyncio.to_thread(close_killed_runs)
    (running if running.done() else supervising).result()


async def _supervise(runner: Runner, standby: compat.Standby | None) -> None:
    """Let other runs pass those that wait or take long, and kill one that is too frozen to stop at its deadline."""
    slots = RunSlots()
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        if standby:
            compat.set_run_limit(runner, slots.allowed(standby.pids))
        late = {facts["pid"]: facts for facts in under_way() if time.time() > facts["deadline"] + _LAST_WORDS_SECONDS}
        for process in psutil.Process().children(recursive=True) if late else ():
            if process.pid in late:
                log.error("The run of %s is past its time limit, and is killed.", late[process.pid]["dataset"])
                with suppress(psutil.NoSuchProcess):
                    process.kill()


async def deploy_forms(runner: Runner, present: Sequence[DeploymentResponse]) -> None:
    """Deploy each on-demand flow that is not among the ``present`` deployments."""
    entrypoints = {deployment.entrypoint for deployment in present}
    for flow in (flows.run, flows.apply, flows.compare):
        if _entrypoint(flow) not in entrypoints:
            name = f"{flow.name.removeprefix('eigenline-')} on demand"
            await _deploy(runner, flow, *await _own_deployment(flow, name))


async def follow_definitions(
    runner: Runner, earlier: dict[str, str] | None, present: Sequence[DeploymentResponse]
) -> dict[str, str]:
    """Bring the ``present`` deployments into line with the TOML files. One data set's fault stops no other.

    Returns each data set's text or its fault, which the next call takes as ``earlier`` to skip what is unchanged.
    """
    states, deployments = {}, dict(_of_data_sets(present))
    for store in DataSetStore.every():
        before = (earlier or {}).get(store.name)
        try:
            found = deployments.get(store.name) or (await _own_deployment(flows.nightly, store.name))[1]
            changed_in_prefect = not found or adopt_switches(store, found) or not found.schedules
            states[store.name] = store.definition.read_text(errors="replace")
            if changed_in_prefect or states[store.name] != before:
                await _deploy_data_set(runner, store)
        except Exception as error:  # tried again at the next call
            states[store.name] = environment.without_login(explain(error))
            if states[store.name] != before:
                log.error("%s cannot be scheduled. %s", store.name, states[store.name])
    for name, deployment in _of_data_sets(present):
        if name not in states:
            async with get_client() as client:
                with suppress(ObjectNotFound):
                    await client.delete_deployment(deployment.id)
    return states


async def _deploy_data_set(runner: Runner, store: DataSetStore) -> None:
    """Create or update a data set's deployment from its TOML file.

    An invalid definition keeps its last schedule and switches, so that its runs fail and somebody is notified.
    """
    schedule, dataset = store.read_schedule(), None
    try:
        dataset = store.read()
    except InputError as error:
        log.error("%s", error)
    cron = CronSchedule(cron=schedule.cron, timezone=schedule.timezone or get_localzone_name())
    name, existing = await _own_deployment(flows.nightly, store.name)
    version = existing.version if existing and not dataset else f"{cron.cron} {cron.timezone}"
    schedules = [
        DeploymentScheduleCreate(**entry.model_dump(include={"schedule", "active", "slug", "parameters"}))
        for entry in (existing.schedules if existing else ())
    ]
    if not schedules or not existing or existing.version != version:
        slug = schedules[0].slug if schedules else None  # Prefect refuses to replace one that has a slug otherwise
        schedules = [DeploymentScheduleCreate(schedule=cron, active=True, slug=slug)]
    options: dict[str, Any] = {"version": version, "description": existing and existing.description}
    if dataset:
        if dataset.paused or not any(entry.active for entry in schedules):
            schedules = [entry.model_copy(update={"active": not dataset.paused}) for entry in schedules]
        description = (
            f"The TOML file {store.definition} owns the schedule, and says when a batch is overdue. A schedule that is "
            "edited here is kept until `cron` or `timezone` changes there. A pause here is the same as `eigenline "
            "pause`. If this deployment is deleted, it comes back: `eigenline remove` ends a data set."
        )
        options |= {"paused": dataset.paused, "description": PAUSED + description if dataset.paused else description}
    await _deploy(
        runner, flows.nightly, name, existing, parameters={"name": store.name}, schedules=schedules, **options
    )


async def _own_deployment(flow: Any, name: str) -> tuple[str, DeploymentResponse | None]:
    """Return the name to deploy under, and what we deployed under it before.

    The name has this home's id if the plain one is another home's.
    """

    async def read(name: str) -> DeploymentResponse | None:
        async with get_client() as client:
            with suppress(ObjectNotFound):
                return await client.read_deployment_by_name(f"{flow.name}/{name}")
        return None

    if ours := await read(qualified := f"{name} ({home.identity()})"):
        return qualified, ours
    found = await read(name)
    # One without any home's tag, and without a work pool, is from Eigenline 0.1.
    if found and (found.work_pool_name or {tag for tag in found.tags if tag.startswith(_HOME_TAG)} - {_own_tag()}):
        return qualified, None
    return name, found


async def _deploy(runner: Runner, flow: Any, name: str, existing: DeploymentResponse | None, **options: Any) -> None:
    options |= {"entrypoint_type": EntrypointType.MODULE_PATH}
    options.setdefault("paused", bool(existing and existing.paused))
    tags = sorted({_own_tag(), *(existing.tags if existing else ())})
    await runner.add_deployment(await flow.ato_deployment(name, tags=tags, **options))  # type: ignore[misc]


async def own_deployments() -> list[DeploymentResponse]:
    """Return the deployments that have this home's tag."""
    ours: list[DeploymentResponse] = []
    tagged = DeploymentFilter.model_validate({"tags": {"all_": [_own_tag()]}})
    async with get_client() as client:
        while page := await client.read_deployments(deployment_filter=tagged, offset=len(ours)):
            ours += page
    return ours


def _of_data_sets(deployments: Sequence[DeploymentResponse]) -> list[tuple[str, DeploymentResponse]]:
    """Return the deployments of the nightly flow, each with its data set's name."""
    nightly = (deployment for deployment in deployments if deployment.entrypoint == _entrypoint(flows.nightly))
    return [(deployment.name.removesuffix(f" ({home.identity()})"), deployment) for deployment in nightly]


def _entrypoint(flow: Any) -> str:
    return f"{flow.fn.__module__}.{flow.fn.__name__}"


def run_now(name: str) -> str:
    """Start a run of this data set's deployment, and return the flow run's id. Call it outside the event loop."""

    async def start() -> str:
        if not (deployment := dict(_of_data_sets(await own_deployments())).get(name)):
            raise ServiceError(
                f"Prefect has no deployment of {quoted(name)} yet. Try again in a few seconds. If that does not help, "
                f"{home.home() / 'logs' / 'runner.log'} says why."
            )
        async with get_client() as client:
            run = await client.create_flow_run_from_deployment(deployment.id, name=nightly_run_name(name))
        return str(run.id)

    try:
        return asyncio.run(asyncio.wait_for(start(), _ANSWER_SECONDS))
    except (HTTPError, TimeoutError, ObjectNotFound) as error:
        raise ServiceError(
            f"Prefect did not start the run. Try again, or run `eigenline nightly {shlex.quote(name)}`."
        ) from error


def _timetables() -> dict[str, Timetable]:
    """Return each data set's schedule as Prefect has it.

    If that does not answer, the overview goes by the TOML files.
    """
    found = {}
    with suppress(Exception):
        for name, deployment in _of_data_sets(asyncio.run(asyncio.wait_for(own_deployments(), _POLL_SECONDS))):
            paused = not any(entry.active for entry in deployment.schedules)  # which the TOML file tells the overview
            active = [entry.schedule for entry in deployment.schedules if entry.active or paused]
            cron = active[0] if len(active) == 1 and isinstance(active[0], CronSchedule) else None
            found[name] = Timetable(cron.cron if cron else "", (cron and cron.timezone) or "UTC")
    return found


def _own_tag() -> str:
    return _HOME_TAG + home.identity()
