"""Inboxes and results on object stores and FTP, and on a Dask cluster that cannot run us."""

import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from eigenline import __version__
from eigenline.datasets.arrivals import inbox as files
from eigenline.errors import SetupError, explain
from eigenline.sinks.folder import Stage, remove
from eigenline.sources.files.opening import Changed, check_unchanged, entries, filesystem, find
from eigenline.sources.visiting import visitor_for
from tests.datasets.feeds import Feed
from tests.support import BIN, factor_table, free_port, server


class Bucket(BaseHTTPRequestHandler):
    """Enough of S3 to behave as MinIO does: a listing has milliseconds, and HEAD has none."""

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    @property
    def key(self):
        return unquote(urlsplit(self.path).path).removeprefix("/plant").lstrip("/")

    def do_GET(self):
        objects, query = self.server.objects, parse_qs(urlsplit(self.path).query)
        if self.key in objects:
            body = objects[self.key]
            return self.answer(200, body, ETag=f'"{hash(body)}"', Last_Modified="Thu, 01 Jan 2026 00:00:00 GMT")
        if self.key:
            return self.answer(404, b"<Error><Code>NoSuchKey</Code></Error>")
        prefix, listed = query.get("prefix", [""])[0], {}
        for key in sorted(key for key in objects if key.startswith(prefix)):
            first, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in query:
                listed[first] = f"<CommonPrefixes><Prefix>{prefix}{first}/</Prefix></CommonPrefixes>"
            else:
                listed[key] = (
                    f'<Contents><Key>{key}</Key><Size>{len(objects[key])}</Size><ETag>"{hash(objects[key])}"</ETag>'
                    "<LastModified>2026-01-01T00:00:00.123Z</LastModified></Contents>"
                )
        return self.answer(200, f"<ListBucketResult>{''.join(listed.values())}</ListBucketResult>".encode())

    do_HEAD = do_GET

    def do_DELETE(self):
        if "locked" in self.key:
            return self.answer(403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")
        self.server.objects.pop(self.key, None)
        return self.answer(204)

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """The objects of s3://plant."""
    import s3fs

    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.objects = {}
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        for name, value in {
            "ACCESS_KEY_ID": "key",
            "SECRET_ACCESS_KEY": "secret",
            "ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "EC2_METADATA_DISABLED": "true",
            "SHARED_CREDENTIALS_FILE": tmp_path / "none",
            "CONFIG_FILE": tmp_path / "none",
            "MAX_ATTEMPTS": 1,
        }.items():
            monkeypatch.setenv(f"AWS_{name}", str(value))
        s3fs.S3FileSystem.clear_instance_cache()  # which knows an earlier test's endpoint
        monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
        yield server.objects
        server.shutdown()


def test_a_file_is_the_same_in_a_listing_and_by_itself_until_it_is_rewritten(bucket, own_home):
    bucket |= {"inbox/": b"", "inbox/empty/": b"", "inbox/1.csv": b"a,b\n1,2\n"}
    feed = Feed("s3://plant/inbox")
    (batch,) = feed.batches()
    with files.unchanged(batch.paths, feed.store.ledger(), "s3://plant/inbox"):
        check_unchanged(listed := [entries("s3://plant/inbox")[0][1]])
    bucket["inbox/1.csv"] = b"a,b\n3,4\n"
    with pytest.raises(Changed):
        check_unchanged(listed)


def test_an_inbox_that_was_emptied_is_not_missing(bucket, own_home):
    bucket["inbox/1.csv"] = b"a,b\n1,2\n"
    feed = Feed("s3://plant/inbox")
    assert feed.sizes() == [("1.csv", 1)]
    bucket.clear()
    assert (feed.take(), feed.found.waiting) == ([], [])


def test_a_folder_made_in_the_console_takes_a_result(bucket):
    bucket["result/"] = b""
    assert Stage("s3://plant/result").check() == []


def test_only_the_named_folder_is_removed_and_a_refusal_is_raised(bucket):
    kept = dict.fromkeys(["res1/a", "res2/a", "res[12]x/a", "locked/a"], b"1")
    bucket |= kept | dict.fromkeys(["res[12]/", "res[12]/a", "res[12]/model/b"], b"")
    remove("s3://plant/res[12]")
    assert bucket == kept
    with pytest.raises(PermissionError) as refusal:
        remove("s3://plant/locked")
    assert "s3://plant/locked: Access was denied" in explain(refusal.value)


@pytest.mark.parametrize("fault", ["Set AWS_ACCESS_KEY_ID", "Check the address"])
def test_no_credentials_and_no_endpoint_are_named_as_faults_that_may_pass(bucket, monkeypatch, fault):
    if "AWS" in fault:
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    else:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    for attempt in (lambda: find(["s3://plant/a.csv"]), lambda: entries("s3://plant/a"), Stage("s3://plant/a").check):
        with pytest.raises(ConnectionError) as failure:
            attempt()
        assert "s3://plant/a" in explain(failure.value)
        assert fault in explain(failure.value)


def test_pandas_takes_a_remote_file_system_for_what_it_is():
    system, path = filesystem("memory://stores/table.parquet")
    system.pipe_file(path, (table := factor_table(5)).to_parquet())
    assert pd.read_parquet(path, filesystem=system).equals(table)
    remove("memory://stores")


@pytest.mark.parametrize("form", ["%Y%m%d%H%M%S", "%Y%m%d%H%M%S.%f", "%b %d %H:%M"])
def test_ftp_gives_a_files_time_as_modify(monkeypatch, form):
    class Ftp(MemoryFileSystem):
        def ls(self, path, **_):
            return [{"name": f"{path}/1.csv", "type": "file", "size": 8, "modify": f"{datetime.now(UTC):{form}}"}]

    monkeypatch.setattr("eigenline.sources.files.opening.url_to_fs", lambda url: (Ftp(), "/inbox"))
    ((_, file),) = entries("ftp://127.0.0.1/inbox")
    assert file.modified == pytest.approx(time.time(), abs=62)


def test_a_dask_scheduler_that_could_not_unpickle_our_tasks_is_named(tmp_path):
    address, package = f"tcp://127.0.0.1:{(port := free_port())}", tmp_path / "eigenline.py"
    options = ["--host", "127.0.0.1", "--port", port, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    package.write_text("raise ModuleNotFoundError")
    with server(BIN / "dask", "scheduler", *options, port=port, cwd=tmp_path, PYTHONPATH=tmp_path):
        for source, said in (
            ("raise ModuleNotFoundError", "no Eigenline"),
            ("__version__ = '0.0.1'", "Eigenline 0.0.1"),
        ):
            package.write_text(source)  # which hides the installed one
            remedy = f"scheduler of {address} has {said}. Install Eigenline {__version__}"
            with pytest.raises(SetupError, match=remedy), visitor_for(address):
                pass
