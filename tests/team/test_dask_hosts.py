"""Dask's workers on hosts of their own, which share only the S3 store with the client."""

import os
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pandas as pd
import pytest

from eigenline import analyze
from tests.support import BIN, factor_table, server, wait_for

LOGIN = {"AWS_ACCESS_KEY_ID": "the-key", "AWS_SECRET_ACCESS_KEY": "the-secret", "AWS_EC2_METADATA_DISABLED": "true"}


def ip(line):
    subprocess.run(["ip", *line.split()], check=True)


@pytest.fixture
def hosts():
    """Yield network namespaces for a hub and two workers, which a private link joins to each other and to us."""
    if not (shutil.which("ip") and shutil.which("weed") and os.geteuid() == 0):
        pytest.skip("needs root, iproute2 and SeaweedFS's weed")
    prefix, network = f"el{secrets.token_hex(3)}", f"198.18.{secrets.randbelow(256)}"  # a range that is kept for tests
    hub, *workers = hosts = [SimpleNamespace(name=f"{prefix}-{n}", address=f"{network}.{n}") for n in (1, 2, 3)]
    with ExitStack() as stack:
        for host in hosts:
            ip(f"netns add {host.name}")
            stack.callback(ip, f"netns delete {host.name}")
            ip(f"-n {host.name} link set lo up")
        ip(f"-n {hub.name} link add hub up type bridge")
        ip(f"-n {hub.name} address add {hub.address}/24 dev hub")
        ends = [(f"-n {host.name}", host.address) for host in workers] + [("", f"{network}.4")]
        for number, (inside, address) in enumerate(ends):
            ip(f"{inside} link add {prefix} type veth peer name port{number} netns {hub.name}")
            ip(f"-n {hub.name} link set port{number} master hub up")
            ip(f"{inside} address add {address}/24 dev {prefix}")
            ip(f"{inside} link set {prefix} up")
        yield hub, workers


def on(host, hidden, *command, **environment):
    """Return a context with a server on a host. There the folder ``hidden`` is an empty disk of its own."""
    script = 'mount -t tmpfs tmpfs "$0" && cd "$0" && exec "$@"'
    return server("ip", "netns", "exec", host.name, "sh", "-c", script, hidden, *command, TMPDIR=hidden, **environment)


def answers(address, port):
    with suppress(OSError), socket.create_connection((address, port), timeout=1):
        return True
    return False


def test_workers_read_and_write_through_the_store_alone(run, hosts, tmp_path_factory, save, monkeypatch):
    import s3fs
    from distributed import Client

    (hub, workers), ours = hosts, tmp_path_factory.getbasetemp()  # which holds the home and the tables
    store = LOGIN | {"AWS_ENDPOINT_URL": f"http://{hub.address}:8333"}
    for name, value in store.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(s3fs.S3FileSystem, "cachable", False)  # or it would keep an earlier test's endpoint
    weed = ["weed", "server", "-s3", "-dir=.", f"-ip={hub.address}", f"-ip.bind={hub.address}"]
    weed += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64"]
    scheduler = f"tcp://{hub.address}:8786"

    def dask(host, *words):
        quiet = ["--host", host.address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return on(host, ours, BIN / "dask", *words, *quiet)

    table = factor_table(6000, 6)
    parts = [save(table[start : start + 1000], f"parts/{start}.parquet") for start in range(0, 6000, 1000)]
    with (
        on(hub, ours, *weed),
        dask(hub, "scheduler"),
        dask(workers[0], "worker", scheduler, "--nthreads", 1, "--no-nanny"),
        dask(workers[1], "worker", scheduler, "--nthreads", 1, "--no-nanny"),
        Client(scheduler, timeout=240, set_as_default=False) as client,
    ):
        wait_for(lambda: answers(hub.address, 8333))
        (system := s3fs.S3FileSystem()).mkdir("plant")
        system.put(str(parts[0].parent), "plant/inbox", recursive=True)
        client.wait_for_workers(2, timeout=240)
        assert list(client.run(os.path.exists, str(parts[0])).values()) == [False, False]

        summary = run("s3://plant/inbox", dask=scheduler, out="s3://plant/result")
        scores = pd.read_parquet("plant/result/scores.parquet", filesystem=system)
        assert [name.removeprefix("plant/result/") for name in system.find("plant/result")] == summary["files"]
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    expected = analyze(parts[0].parent)
    assert summary["eigenvalues"] == pytest.approx(expected.summary["eigenvalues"], rel=1e-9)
    pd.testing.assert_frame_equal(scores, expected.scores, rtol=0, atol=1e-9)
