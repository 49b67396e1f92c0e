"""Tables in a real PostgreSQL and in SQLite."""

import socket
import sqlite3
import threading
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import eigenline
from eigenline.errors import InputError, Interrupted, SetupError
from eigenline.schemas.urls import without_secret
from eigenline.sources.sql.database import Database
from eigenline.sources.sql.reading import take_snapshot
from eigenline.watch.judging import Options
from tests.postgres import PASSWORD
from tests.support import factor_table, output, read


def rows_of(url, **what):
    return pa.concat_tables(take_snapshot(Database(url), **what).batches())


def in_sqlite(path, frame, name="readings"):
    with closing(sqlite3.connect(path)) as connection:
        frame.to_sql(name, connection, index=False)
    return f"sqlite:///{path}"


@pytest.fixture(params=["postgres", "sqlite"])
def stored(request, tmp_path):
    """Puts a frame in a database, and gives the URL."""
    if request.param == "sqlite":
        return lambda frame, name="readings": in_sqlite(tmp_path / "a #1?.db", frame, name)
    server = request.getfixturevalue("postgres")
    return lambda frame, name="readings": server.put(name, frame) or server.url


def test_a_table_and_a_query_give_what_the_frame_gives(stored):
    frame = factor_table().rename(columns={"x0": 'a "b" c\'; --', "x1": "온도 %s $1 ?"})
    frame.iloc[3, 2] = np.nan
    url, expected = stored(frame, 'Odd"; name'), eigenline.analyze(frame)
    for what in (
        {"table": 'Odd"; name'},
        {"table": 'odd"; NAME'},
        {"query": '/* all */ select * from "Odd""; name"; -- end'},
    ):
        result = eigenline.analyze(url, **what)
        pd.testing.assert_frame_equal(result.scores, expected.scores)
    assert result.summary["features"] == list(frame)
    assert_allclose(expected.apply(url, table='Odd"; name').scores["PC1"], expected.scores["PC1"])


def test_every_pass_sees_one_snapshot_and_no_file_is_left(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    postgres.put("readings", frame := factor_table())
    result, again = (eigenline.analyze(postgres.url, table="readings") for _ in range(2))
    postgres.execute("UPDATE readings SET x0 = -x1")
    assert_allclose(result.scores["PC1"], eigenline.analyze(frame).scores["PC1"])
    changed = eigenline.analyze(postgres.url, table="readings")
    assert result.summary["input_sha256"] == again.summary["input_sha256"] != changed.summary["input_sha256"]
    assert not list(tmp_path.iterdir())
    snapshot, before = take_snapshot(Database(postgres.url), "readings"), psutil.Process().num_fds()
    del snapshot
    assert psutil.Process().num_fds() < before


def test_postgresql_types_are_kept(postgres):
    postgres.execute(
        "CREATE DOMAIN price AS numeric(8, 2)",
        "CREATE TYPE mood AS ENUM ('low', 'high')",
        """CREATE TABLE kinds AS SELECT md5(n::text)::uuid AS key, (n * n % 17 / 8.0)::price AS price,
        9007199254740992::numeric + n AS account, (n % 7 * 1.5)::money AS fee, n % 3 = 0 AS open, 'low'::mood AS mood,
        timestamptz '2026-03-01 09:00+09' + n * interval '1 hour' AS at, date '2026-01-01' + n AS day,
        'infinity'::timestamptz AS until, n % 5 * interval '1 minute' AS wait, '{"a": 1}'::jsonb AS extra,
        ARRAY[n] AS list, NULL::numeric AS unknown, '\\xff'::bytea AS raw FROM generate_series(1, 60) n""",
    )
    first = rows_of(postgres.url, table="public.kinds").to_pylist()[0]
    assert first["key"] == "c4ca4238-a0b9-2382-0dcc-509a6f75849b"
    assert (first["price"], first["account"], first["fee"], first["wait"]) == (0.13, 9007199254740993, 1.5, 60)
    assert (first["at"], first["until"], first["open"]) == (datetime(2026, 3, 1, 1, tzinfo=UTC), None, False)
    result = eigenline.analyze(postgres.url, table="kinds", time="at", id="key")
    assert result.summary["features"] == ["price", "fee", "open", "wait"]
    assert result.scores["at"][0] == pd.Timestamp("2026-03-01 01:00")
    assert result.scores["key"][0] == first["key"]


def test_sqlite_columns_may_change_type_after_any_number_of_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("eigenline.sources.sql.sqlite.BATCH_CELLS", 400)
    frame = factor_table(3000, 4) * 10
    frame.loc[:1200, "x0"], frame.loc[:1200, "x1"] = np.nan, frame["x1"].round()
    with closing(sqlite3.connect(path := tmp_path / "loose.db")) as connection, connection:
        connection.execute("CREATE TABLE t (x0, x1 NUMERIC, x2, x3)")
        connection.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", frame.to_numpy().tolist())
        connection.execute("UPDATE t SET x2 = ? WHERE rowid = 2900", [str(frame["x2"][2899])])
    assert_allclose(eigenline.analyze(path, table="t").scores["PC1"], eigenline.analyze(frame).scores["PC1"])
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE t SET x3 = 'broken' WHERE rowid = 2500")
    with pytest.raises(InputError, match="table 't', row 2500, column 'x3': 'broken' is not a number"):
        read(path, table="t")


def test_rows_are_selected_by_values_that_stay_values(stored):
    times = pd.date_range("2026-01-01", periods=6, freq="D")
    url = stored(pd.DataFrame({"n": [5, 4, 3, 2, 1, None], "at": times, "it's": [*"abcde", "z\\'; --"]}))

    def chosen(*within, **more):
        snapshot = take_snapshot(Database(url), "readings", within=within, **more)
        return [text for batch in snapshot.batches() for text in batch["it's"].to_pylist()]

    assert chosen("n", 3, 5, order_by="n") == ["c", "b"]
    assert chosen("AT", str(times[3]), "2026-01-05") == ["d"]
    assert chosen("it's", "z\\'; --", None) == ["z\\'; --"]
    assert chosen("n", None, 9) == [*"abcde"]
    assert chosen("n", 9, None) == []


@pytest.mark.parametrize(
    ("what", "message"),
    [
        ({}, "table= or query=. It has 'readings'"),
        ({"table": "reading"}, "no table 'reading'. Did you mean 'readings'"),
        ({"query": "select x9 from readings"}, "x9"),
        ({"query": "select * from readings where x0 > 1e9"}, "the query has no rows"),
        ({"query": "delete from readings returning *"}, "takes one SELECT"),
        ({"query": "with d as (delete from readings returning *) select * from d"}, "could not be read"),
        ({"query": "select 1; drop table readings"}, "could not be read"),
    ],
)
def test_what_cannot_be_read_gets_a_message_and_changes_nothing(stored, what, message):
    url = stored(factor_table())
    with pytest.raises(InputError, match=message):
        read(url, **what)
    assert len(rows_of(url, table="readings")) == 200


def test_a_query_cannot_write(postgres):
    postgres.execute("CREATE SEQUENCE counter")
    with pytest.raises(SetupError, match="read-only transaction"):
        rows_of(postgres.url, query="select nextval('counter')")


def test_an_absent_sqlite_file_is_not_created(tmp_path):
    with pytest.raises(SetupError, match="does not exist"):
        read(f"sqlite:///{tmp_path}/absent.db", table="t")
    assert not list(tmp_path.iterdir())


def test_passwords_come_from_the_environment_or_pgpass(postgres, monkeypatch, tmp_path):
    url = f"{postgres.url}?sslmode=disable"
    monkeypatch.setenv("PGPASSWORD", "not this one")
    with pytest.raises(SetupError, match=r"password authentication failed.*PGPASSWORD") as refusal:
        rows_of(url, query="select 1")
    assert "not this one" not in str(refusal.value)
    monkeypatch.delenv("PGPASSWORD")
    monkeypatch.setenv("PGPASSFILE", str(passfile := tmp_path / "pgpass"))
    with pytest.raises(SetupError, match="no password supplied"):
        rows_of(url, query="select 1")
    passfile.write_text(f"127.0.0.1:*:*:analyst:{PASSWORD}\n")
    passfile.chmod(0o600)
    assert len(rows_of(url, query="select 1")) == 1


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1/db",
        "postgres://me:hun/ter2#?@127.0.0.1:1/db",
        "postgresql+psycopg://me:hunter2%40@127.0.0.1/db",
        "postgresql://127.0.0.1/db?sslmode=require&pass%77ord=hunter2",
        "postgresql://127.0.0.1/db?oauth_client_secret=hunter2",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_url_with_a_password_is_refused_without_being_repeated(url):
    for use in (lambda: without_secret(url), lambda: eigenline.analyze(factor_table(), to=url)):
        with pytest.raises(InputError) as refusal:
            use()
        assert "ter2" not in str(refusal.value)


@contextmanager
def cut_off(postgres, after_bytes):
    """The server's URL through a relay that hangs up on the first connection that has had so many bytes."""
    connections, cuts = [], []

    def relay(source, sink, limit):
        with suppress(OSError):
            while limit > 0 and (chunk := source.recv(65536)):
                sink.sendall(chunk)
                limit -= len(chunk)
        cuts.extend([source] * (limit <= 0))
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", postgres.port))
                limit = np.inf if cuts else after_bytes
                connections.append((client, server))
                for ends in ((client, server, np.inf), (server, client, limit)):
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield postgres.url.replace(str(postgres.port), str(listener.getsockname()[1])), cuts
    for end in (end for pair in connections for end in pair):
        end.close()


def test_a_connection_that_drops_midway_never_gives_a_short_table(postgres):
    postgres.put("readings", factor_table(20_000))
    with cut_off(postgres, 500_000) as (url, _), pytest.raises(Interrupted, match="Nothing was lost"):
        read(url, table="readings")
    ending = (
        "select n, case n when 9000 then pg_terminate_backend(pg_backend_pid()) end from generate_series(1, 9999) n"
    )
    with pytest.raises(Interrupted, match="terminating connection"):
        read(postgres.url, query=ending)


def test_a_flow_tries_again_and_stores_the_secret_nowhere(postgres, run_in_prefect, monkeypatch, caplog):
    from prefect.blocks.system import Secret

    from eigenline.runtime import home

    postgres.put("readings", factor_table(5000))
    monkeypatch.delenv("PGPASSWORD")
    Secret(value=PASSWORD).save("warehouse", overwrite=True)
    with cut_off(postgres, 200_000) as (url, cuts):
        summary = run_in_prefect(
            f"{url}?secret_block=warehouse", table="readings", to=f"{postgres.url}?secret_block=warehouse"
        )
    assert (summary["rows"], len(cuts)) == (5000, 1)
    written, scores = postgres.frame('SELECT * FROM eigenline_scores ORDER BY "row"'), output(summary, "scores.parquet")
    assert list(written) == ["dataset", "night", *scores]
    pd.testing.assert_frame_equal(written[list(scores)], scores, check_dtype=False)
    files = [path for path in Path(home.home()).rglob("*") if path.is_file()]
    assert any(path.name == "mlflow.db" for path in files)
    assert not [path for path in files if b"qu1nce" in path.read_bytes()]
    assert "qu1nce" not in caplog.text
    with pytest.raises(SetupError, match="no secret block absent"):
        run_in_prefect(f"{postgres.url}?secret_block=absent", table="readings")


def test_workers_can_read_a_shared_snapshot(tmp_path):
    import pickle

    url = in_sqlite(tmp_path / "a.db", frame := factor_table())
    snapshot = take_snapshot(Database(url), "readings", folder=str(tmp_path / "parts"), shared=True)
    sent = pickle.dumps(snapshot)
    del snapshot
    pd.testing.assert_frame_equal(next(pickle.loads(sent).batches()).to_pandas(), frame)


def test_a_long_table_in_a_database_replays_as_its_wide_file(stored, save):
    from eigenline.pipeline.monitor.replay import replay
    from eigenline.report.sentences.alarms import night_record
    from eigenline.schemas.settings import Settings

    wide = factor_table(4 * 144, 5).assign(time=pd.date_range("2026-01-01", periods=4 * 144, freq="10min", tz="UTC"))
    wide.loc[3 * 144 :, "x1"] = 7.0
    long = Settings(table="readings", time="time", names_from="variable", values_from="value")
    told = list(map(night_record, replay([stored(wide.melt("time"))], long, "1d", Options())))
    assert told == list(
        map(night_record, replay([str(save(wide, "wide.parquet"))], Settings(time="time"), "1d", Options()))
    )
    assert told[-1]["columns"] == ["x1"]
