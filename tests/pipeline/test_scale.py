"""One block, many blocks and a cluster give the same result."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from eigenline import analyze
from eigenline.errors import InputError
from eigenline.pipeline.rank import row_ranks
from eigenline.sources.files import cuts, delimited, typed
from tests.support import BIN, factor_table, free_port, output, read, server, wait_for


def awkward_table(rows):
    table = factor_table(rows, 12, factors=3) + 1e9
    return table.mask(np.random.default_rng(1).random(table.shape) < 0.03)


def assert_same_result(found, wanted):
    assert found["k_by_rule"] == wanted["k_by_rule"]
    np.testing.assert_allclose(found["eigenvalues"], wanted["eigenvalues"], rtol=1e-9)
    scores = [
        output(summary, "scores.parquet").drop(columns=["expected", "T2", "SPE", "residual"])
        for summary in (found, wanted)
    ]
    pd.testing.assert_frame_equal(*scores, rtol=0, atol=1e-9)


@pytest.fixture
def cluster(tmp_path):
    from distributed import Client

    address, quiet = (
        f"tcp://127.0.0.1:{(port := free_port())}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    worker = [
        BIN / "dask",
        "worker",
        address,
        "--nthreads",
        1,
        "--no-nanny",
        "--local-directory",
        tmp_path / "dask",
        *quiet,
    ]
    with (
        server(BIN / "dask", "scheduler", "--port", port, *quiet, port=port),
        server(*worker) as first,
        server(*worker),
        Client(address, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=90)
        yield SimpleNamespace(address=address, first=first, client=client)


def test_blocks_change_nothing(run, save, monkeypatch, tmp_path):
    table = awkward_table(30_000)
    whole = run(save(table, "whole.parquet"))
    monkeypatch.setattr(typed, "BLOCK_CELLS", 9000)
    monkeypatch.setattr(typed, "PART_CELLS", 50_000)
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 200_000)
    table.to_parquet(tmp_path / "groups.parquet", row_group_size=1700)
    assert len(read(tmp_path / "groups.parquet").table.pieces) > 3
    assert_same_result(run(tmp_path / "groups.parquet"), whole)
    assert_same_result(run(save(table)), whole)


def test_a_worker_killed_in_mid_run_changes_nothing(run, save, cluster, monkeypatch):
    monkeypatch.setattr(row_ranks, "BUCKET_ROWS", 50_000)
    monkeypatch.setattr(cuts, "PART_BYTES", 1_100_000)
    table = awkward_table(240_000)
    for start in range(0, 220_000, 10_000):
        save(table[start : start + 10_000], f"parts/{start}.parquet")
    folder = save(table[220_000:], "parts/220000.csv").parent

    def kill_while_scoring():
        wait_for(lambda: len(list(folder.parent.glob(".eigenline*/.parts/*"))) >= 2)
        cluster.first.kill()
        return not (folder.parent / "out").exists()

    with ThreadPoolExecutor(1) as pool:
        in_mid_run = pool.submit(kill_while_scoring)
        summary = run(folder, dask=cluster.address, out=str(folder.parent / "out"))
    assert in_mid_run.result()
    assert len(list(Path(summary["result"], "scores.parquet").iterdir())) == 22 + 4
    monkeypatch.setattr(row_ranks, "BUCKET_ROWS", len(table))
    assert_same_result(summary, run(folder))


def test_a_wide_table_builds_no_square_of_its_columns(save, tmp_path):
    import tracemalloc

    path = save(factor_table(30, 4100, factors=3), "wide.parquet")
    result = analyze(path)  # reading makes many small objects, which are slow to trace
    tracemalloc.start()
    result.save(tmp_path / "out")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.summary["k"], len(result.summary["eigenvalues"])) == (3, 29)
    assert peak < 4100 * 4100 * 8 / 2


def test_a_partial_spectrum_says_so(run, save, monkeypatch):
    from eigenline.core import moments, spectrum

    monkeypatch.setattr(moments, "MOST_COLUMNS_FOR_MOMENTS", 250)
    monkeypatch.setattr(spectrum, "LARGEST_EXACT_SIDE", 250)
    monkeypatch.setattr(spectrum, "PARTIAL_COMPONENTS", 30)
    summary = run(save(factor_table(900, 300, factors=4), "large.parquet"))
    assert (summary["k"], len(summary["eigenvalues"]), summary["k_by_rule"]["gavish_donoho"]) == (4, 30, None)
    assert any("spectrum is partial" in note for note in summary["notes"])
    assert summary["monitoring"]["flagged"] < 20


def test_work_that_cannot_fit_is_refused_with_the_estimate(save, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2e6))
    with pytest.raises(InputError, match=r"needs about \d+ MB of memory, and 2 MB is free"):
        read(save(factor_table(30, 5000), "wide.parquet"))


@pytest.fixture
def s3(tmp_path):
    import s3fs

    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS's weed is not on PATH")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": "the-key", "secretKey": "the-secret"}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (config := tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    (store := tmp_path / "weed").mkdir()
    local = [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        "-master.volumeSizeLimitMB=64",
    ]
    with server(
        weed,
        "server",
        "-s3",
        f"-s3.config={config}",
        f"-dir={store}",
        *local,
        *options,
        port=ports["s3.port"],
        cwd=store,
    ):
        system = s3fs.S3FileSystem(key="the-key", secret="the-secret", endpoint_url=endpoint, use_listings_cache=False)
        system.mkdir("plant")
        yield (
            system,
            {
                "AWS_ACCESS_KEY_ID": "the-key",
                "AWS_SECRET_ACCESS_KEY": "the-secret",
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_EC2_METADATA_DISABLED": "true",
            },
        )


def test_reading_from_and_writing_to_s3(s3, command, quick_cli, run, save, monkeypatch):
    (system, credentials), cli = s3, command
    system.clear_instance_cache()  # or the command would go on with an earlier test's endpoint
    cli.environment |= credentials
    quick_cli.environment |= credentials
    table = awkward_table(4000)
    for name, part in (("1.parquet", table[:2000]), ("2.csv", table[2000:])):
        system.put_file(save(part, f"parts/{name}"), f"plant/inbox/night/{name}")
    local = output(run(cli.home.parent / "parts"), "scores.parquet")["PC1"]
    for way, options in ((cli, []), (quick_cli, ["--dask", "local"])):
        summary = way.json("run", "s3://plant/inbox/night", "--out", "s3://plant/result", *options)
        assert [name.removeprefix("plant/result/") for name in system.find("plant/result")] == summary["files"]
        np.testing.assert_allclose(
            pd.read_parquet("plant/result/scores.parquet", filesystem=system)["PC1"], local, atol=1e-9
        )
    assert cli.json("apply", "s3://plant/result", "s3://plant/inbox/night/2.csv")["status"] == "ok"

    assert cli("add", "plant", "s3://plant/inbox", "--out", "s3://plant/nights").returncode == 0
    monkeypatch.setattr("eigenline.datasets.arrivals.inbox.SETTLE_SECONDS", 0)  # S3 lets no one backdate a file
    (night,) = cli.json("nightly", "plant")
    assert night["result"] == f"s3://plant/nights/{system.cat('plant/nights/latest.txt').decode().strip()}"
    assert not [path for path in cli.home.rglob("*") if path.is_file() and b"the-secret" in path.read_bytes()]
    assert cli.processes() == []
