"""The fixtures that tests of any package may ask for."""

import json
import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings
from threadpoolctl import threadpool_limits

from eigenline.core.threads import thread_count
from eigenline.errors import Unfinished
from tests.in_process import InProcessCli, without_engine
from tests.postgres import PASSWORD, running_postgres
from tests.support import REFERENCE, Cli, shared_prefect

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Fail a test that skips in CI, where everything is installed."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI must not skip: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Keep BLAS and OpenMP from competing with the other test process. Eigenline's own threads stay as they are."""
    thread_count()  # which remembers its answer
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def reference():
    """The folder of numeric tables with R's answers."""
    if not REFERENCE.is_dir():
        pytest.skip("the reference tables in ../shared are absent")
    return REFERENCE


@pytest.fixture(scope="session")
def real_tables(reference):
    """The folder of real tables with categories, gaps and weights."""
    return reference.parent / "tables"


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """Start the Prefect server and the MLflow store that tests share, and yield a copy of their unused home."""
    from eigenline.cli.readiness import get_ready
    from eigenline.runtime import environment, startup

    for name in [name for name in os.environ if name.startswith(("PREFECT_", "MLFLOW_TRACKING"))]:
        del os.environ[name]
    home = tmp_path_factory.mktemp("home")
    os.environ.update(environment.PRIVATE | environment.QUIET, EIGENLINE_HOME=str(home))
    with startup.prefect_api(get_ready):
        yield copy_of_live_home(home, tmp_path_factory.mktemp("unused") / "home")


def copy_of_live_home(home, copy):
    """Copy a home whose databases are open, and return the copy."""
    shutil.copytree(home, copy, ignore=shutil.ignore_patterns("*.db", "*.db-*", "id", "logs"))
    for database in home.glob("*/*.db"):
        with (
            closing(sqlite3.connect(database)) as old,
            closing(sqlite3.connect(copy / database.relative_to(home))) as new,
        ):
            old.backup(new)
    return copy


@pytest.fixture(scope="session")
def flows(servers):
    """The package of real flows, to be called in this process."""
    from eigenline import flows

    return flows


def summary_of(flow, *arguments):
    """Call a flow and return its summary, even if it ends in an alarm, which Prefect raises."""
    try:
        return flow(*arguments)
    except Unfinished as alarm:
        return alarm.handled[0]


@pytest.fixture(scope="session")
def run_in_prefect(flows):
    """A function that runs the `run` flow on paths, with settings as keywords, and returns the summary."""
    from eigenline.schemas.settings import Settings

    return lambda path, *more, **settings: summary_of(flows.run, str(path), Settings(**settings), list(map(str, more)))


@pytest.fixture(scope="session")
def run(run_in_prefect):
    """As `run_in_prefect`, but without Prefect's engine. The result folder and the MLflow run are real."""
    return without_engine()(run_in_prefect)


@pytest.fixture(scope="session")
def apply(flows):
    """As `run`, for the `apply` flow. It takes the summary of the run whose model is applied, and a path."""
    from eigenline.schemas.settings import Applying

    @without_engine()
    def apply(summary, path, **settings):
        return summary_of(flows.apply, summary["result"], str(path), Applying(**settings))

    return apply


@pytest.fixture
def new_home(servers, tmp_path):
    """A home for this test alone. Its databases exist and are empty, which saves several seconds."""
    return shutil.copytree(servers, tmp_path / "home")


@pytest.fixture
def command(new_home):
    """The command, run in this process. Use this unless the test is about processes."""
    return InProcessCli(new_home)


@pytest.fixture
def cli(new_home):
    """The installed command, as a process that starts a Prefect server of its own."""
    return Cli(new_home)


@pytest.fixture
def quick_cli(new_home):
    """The installed command, as a process that uses the shared Prefect server, which halves a small run's time."""
    return Cli(new_home, **shared_prefect(new_home))


@pytest.fixture
def save(tmp_path):
    """A function that writes text, bytes or a frame to a file in the test's folder, and returns its path."""

    def save(content, name="table.csv"):
        path = Path(tmp_path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            content.to_parquet(path) if path.suffix == ".parquet" else content.to_csv(path, index=False)
        return path

    return save


@pytest.fixture(scope="session")
def browser():
    """A function that calls a script with a page of a new Chromium profile, and returns what the script does."""
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not executable:
        pytest.skip("Chromium is not on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    no_emulated_gpu = ["--disable-gpu", "--disable-software-rasterizer"]
    defaults = {"viewport": {"width": 1400, "height": 1000}, "reduced_motion": "reduce"}

    def in_new_profile(script, options):
        with chromium.new_context(**defaults | options) as profile:
            profile.set_default_timeout(60_000)
            return script(profile.new_page())

    # All in one other thread, since Playwright's event loop would make Prefect's calls asynchronous.
    with ThreadPoolExecutor(1) as thread:
        playwright = thread.submit(sync_playwright().start).result()
        launch = playwright.chromium.launch
        chromium = thread.submit(launch, executable_path=executable, args=quiet + no_emulated_gpu).result()
        yield lambda script, **options: thread.submit(in_new_profile, script, options).result()
        thread.submit(playwright.stop).result()


@pytest.fixture(scope="session")
def postgres_server():
    """The PostgreSQL server that this process's tests share."""
    if not shutil.which("postgres"):
        pytest.skip("PostgreSQL is not on PATH")
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """An empty database, with its password in the environment."""
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    postgres_server.execute("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
    return postgres_server


@pytest.fixture
def webhook():
    """The address of a local web server, and the list of the JSON bodies that are posted to it."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", received
        server.shutdown()
