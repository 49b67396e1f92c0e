"""The installed command, as a user meets it."""

import json
import os
import re
import signal
import stat
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from eigenline.errors import explain
from tests.in_process import InProcessCli
from tests.support import ROOT, Cli, factor_table, wait_for


def record_hosts(cli, folder):
    """Make every Python process of a command note the hosts that it asks for, in the file that is returned.

    Any but loopback is refused. The environment asks for telemetry, which the command must switch off.
    """
    (folder / "sitecustomize.py").write_text(
        "import sys\n"
        "def note(event, arguments):\n"
        "    if event == 'socket.getaddrinfo' or (event == 'socket.connect' and isinstance(arguments[1], tuple)):\n"
        "        host = arguments[0] if event == 'socket.getaddrinfo' else arguments[1][0]\n"
        f"        print(host, file=open({str(folder / 'hosts')!r}, 'a'), flush=True)\n"
        "        if host != '127.0.0.1': raise OSError('outside')\n"
        "sys.addaudithook(note)\n"
    )
    cli.environment |= {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}", "CI": "", "PYTEST_CURRENT_TEST": ""}
    cli.environment |= {
        "DO_NOT_TRACK": "",
        "MLFLOW_DISABLE_TELEMETRY": "false",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "true",
    }
    return folder / "hosts"


def test_a_run_prints_a_summary_records_every_task_and_stays_on_the_machine(cli, save, tmp_path_factory):
    hosts = record_hosts(cli, tmp_path_factory.mktemp("hook"))
    table = factor_table().rename(columns={"x0": "[red]a\x1b[2J"}).assign(name=[f"[bold]n{n}" for n in range(200)])
    done = cli("run", save(table), "--k", 8, "--out", "result")
    warnings = [line for line in done.stderr.splitlines() if not line.startswith("... ")]  # a slow run tells its step
    assert (done.returncode, warnings) == (0, [])
    for said in (
        "200 rows, 8 features",
        "Kept 8 components",
        "[bold]n",
        str(cli.home.parent / "result" / "report.html"),
    ):
        assert said in done.stdout
    assert "\x1b" not in done.stdout
    assert cli.query("prefect", "SELECT state_type, count(*) FROM task_run GROUP BY 1") == [("COMPLETED", 9)]
    assert cli.processes() == []
    assert not list(cli.home.glob("running/*"))
    assert sorted(path.name for path in cli.home.parent.iterdir()) == ["home", "result", "table.csv"]
    assert set(hosts.read_text().split()) == {"127.0.0.1"}


def test_two_runs_at_once_on_a_new_home(tmp_path, save):
    cli, table = Cli(tmp_path / "new"), save(factor_table())
    runs = [cli.start("run", table, "--json") for _ in range(2)]
    assert [json.loads(run.communicate()[0])["status"] for run in runs] == ["ok", "ok"]
    assert cli.query("mlflow", "SELECT status FROM runs") == [("FINISHED",)] * 2
    assert stat.S_IMODE(cli.home.stat().st_mode) == 0o700
    assert stat.S_IMODE((cli.home / "password").stat().st_mode) == 0o600


def test_a_rejected_table_fails_in_both_with_its_reason(cli, save, tmp_path):
    summary = cli.json("run", save("a,b\n1,2\n3,oops\n4,5"), "--out", "result", status=2)
    assert "line 3, column 'b': 'oops'" in summary["reason"]
    assert not [path for path in tmp_path.iterdir() if "result" in path.name or path.name.startswith(".")]
    flow = cli.query(
        "prefect",
        "SELECT s.name, s.type, s.message FROM flow_run r JOIN flow_run_state s ON s.id = r.state_id WHERE "
        f"r.id = '{summary['flow_run_id']}'",
    )
    in_the_form = summary["reason"].replace("--missing", "“Missing”").replace("--exclude", "“Exclude”")
    assert "--missing" in summary["reason"]
    assert flow == [("Rejected", "FAILED", in_the_form)]
    assert cli.query("prefect", "SELECT name, message FROM task_run_state WHERE type = 'FAILED'")[0] == flow[0][::2]
    assert cli.query("prefect", "SELECT message FROM log WHERE message LIKE '%Traceback%'") == []
    run = f"run_uuid = '{summary['mlflow_run_id']}'"
    assert cli.query("mlflow", f"SELECT name, status FROM runs WHERE {run}") == [("run table.csv", "FAILED")]
    assert cli.query("mlflow", f"SELECT value FROM tags WHERE key = 'reason' AND {run}") == [(summary["reason"],)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--k", "most"], "k cannot be 'most'"),
        (["--k", "0"], "k cannot be '0'"),
        (["--decimal", "dot"], "--decimal: Input should be"),
        (["--encoding", "klingon"], "no such text encoding"),
        (["--lags", "2"], "--lags needs --time"),
        (["--colour"], "unrecognized arguments"),
        (["--config", "absent.toml"], "absent.toml cannot be read"),
        (["--lower-is-better", "x01"], "no column 'x01' (--lower-is-better). Did you mean"),
        (["--out", "s3://me:hunter2@bucket/x"], "holds a password"),
    ],
)
def test_bad_usage_exits_2_and_check_writes_nothing(flows, tmp_path, save, options, message):
    cli = InProcessCli(tmp_path / "new")
    done = cli("check", save(factor_table()), *options)
    assert (done.returncode, message in done.stderr, "hunter2" in done.stderr) == (2, True, False), done.stderr
    assert not cli.home.exists()


def test_options_win_over_a_config_file(tmp_path, save):
    config = save('exclude = "x0"\nid = "x1"\nmax-missing = 0.1\n', "settings.toml")
    cli = Cli(tmp_path / "new")
    summary = cli.json("check", save(factor_table(columns=5)), "--config", config, "--id", "x2")
    assert (summary["status"], summary["rows"], summary["features"]) == ("ok", 200, ["x1", "x3", "x4"])
    assert not cli.home.exists()


def test_an_interrupt_that_falls_in_a_finalizer_is_not_lost():
    script = """
import signal, sys, time
from eigenline.cli.main import repeat_a_lost_interrupt
sys.unraisablehook = repeat_a_lost_interrupt
class Interrupted:
    def __del__(self):
        raise KeyboardInterrupt
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    Interrupted()
    time.sleep(30)
except KeyboardInterrupt:
    print("stopped")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("stopped\n", "")


def test_an_interrupt_that_falls_in_a_compiled_librarys_import_is_no_failure():
    error = ImportError("initialization failed")
    assert "failed unexpectedly" in explain(error)
    error.__cause__ = KeyboardInterrupt()
    assert explain(error) == "Stopped."


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing_behind_and_its_api_needed_a_password(cli, save, tmp_path, stop):
    table = factor_table(3000, 40).assign(y=lambda table: table["x0"] > 0)
    run = cli.start("run", save(table), "--target", "y", "--model", "RandomForestClassifier", "--out", "result")
    wait_for(
        lambda: cli.query("prefect", "SELECT 1 FROM task_run WHERE name LIKE 'choose_k%' AND state_type = 'RUNNING'")
    )
    (address,) = {
        own.laddr for process in cli.processes() for own in process.net_connections() if own.status == "LISTEN"
    }
    assert address.ip == "127.0.0.1"
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"http://127.0.0.1:{address.port}/api/admin/version")
    run.send_signal(stop)
    errors = run.communicate(timeout=60)[1]
    assert (run.returncode, re.sub(r"(?m)^\.\.\. .*\n", "", errors)) == (1, "Stopped.\n")
    assert cli.processes() == []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "table.csv"]
    assert cli.query("mlflow", "SELECT count(*) FROM runs WHERE status = 'RUNNING'") == [(0,)]
    assert cli.query("prefect", "SELECT count(*) FROM flow_run WHERE state_type = 'RUNNING'") == [(0,)]
