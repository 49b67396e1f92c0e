"""What a PostgreSQL's owner, its settings and its other sessions can do to reading and writing."""

from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest

import eigenline
from eigenline.errors import InputError, Interrupted, SetupError
from eigenline.schemas.urls import without_secret
from eigenline.sinks.sql import check_writable, nights_of, replace_rows
from eigenline.sources.sql import postgresql
from eigenline.sources.sql.database import Database
from tests.postgres import PASSWORD
from tests.sinks.test_sql import held, rows, write
from tests.support import factor_table


@pytest.fixture
def database(postgres):
    return Database(postgres.url)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setitem(postgresql.LIMITS, "lock_timeout", "100ms")


@contextmanager
def locked(postgres, table):
    with postgres.cursor() as cursor:
        cursor.executescript(f"BEGIN; LOCK TABLE {table}")
        yield


def types_of(postgres):
    columns = "SELECT column_name::text, data_type::text FROM information_schema.columns"
    return dict(postgres.frame(f"{columns} WHERE table_name = 'eigenline_scores'").to_numpy())


def test_a_locked_table_is_waited_for_only_so_long(postgres, database, impatient):
    write(database, "plant", 1, PC1=[0.1])
    with locked(postgres, "eigenline_scores"):
        for attempt in (lambda: held(database), lambda: write(database, "plant", 2, PC1=[0.2])):
            with pytest.raises(Interrupted, match="another session keeps the table locked"):
                attempt()
    assert rows(database) == [("plant", 1, 0.1)]


def test_a_statement_has_a_limit_which_the_url_can_raise(postgres, monkeypatch):
    monkeypatch.setitem(postgresql.LIMITS, "statement_timeout", "300ms")
    with pytest.raises(SetupError, match=r"statement timeout.*\?options=") as refusal:
        eigenline.analyze(postgres.url, query="SELECT pg_sleep(30)::text")
    advised = str(refusal.value).split()[-1].rstrip(".")
    with Database(without_secret(postgres.url + advised)).transaction() as connection:
        assert connection.execute("SELECT current_setting('statement_timeout')") == [("4h",)]


def test_a_writer_keeps_out_only_the_writers_of_its_own_table(database, impatient):
    def slow_scores():
        yield pa.table({"PC1": [0.1]})
        write(database, "other", 1, "second", PC1=[0.2])
        with pytest.raises(Interrupted, match="locked"):
            write(database, "other", 1, "public.first", PC1=[0.3])

    replace_rows(database, "first", "plant", 1, slow_scores())
    assert (rows(database, "first"), rows(database, "second")) == ([("plant", 1, 0.1)], [("other", 1, 0.2)])


def test_types_that_the_owner_chose_stay(postgres, database):
    day = np.array(["2026-03-01T12:00"], "datetime64[us]")
    write(database, "plant", 1, id=["a"], PC1=[0.5], PC2=[0.25], PC3=[1.0], rank=[1], flagged=[True], time=day)
    chosen = {"night": "smallint", "id": "varchar(9)", "PC1": "real", "PC2": "numeric(6, 2)", "PC3": "integer"}
    chosen |= {"rank": "integer", "flagged": "integer", "time": "timestamp", "dataset": "char(8)"}
    alter = 'ALTER TABLE eigenline_scores ALTER "{0}" TYPE {1} USING "{0}"::{1}'
    postgres.execute(*(alter.format(name, kind) for name, kind in chosen.items()))
    before = types_of(postgres)
    for _ in range(2):
        write(database, "plant", 2, id=["b"], PC1=[1.5], PC2=[0.75], PC3=[2.5], rank=[2], flagged=[False], time=day)
    assert types_of(postgres) == before | {"PC3": "numeric"}
    assert rows(database)[1:] == [("plant", 2, "b", 1.5, 0.75, 2.5, 2, 0, day[0].item())]


def test_a_table_is_still_ours_under_the_owners_comment(postgres, database):
    write(database, "plant", 1, PC1=[0.1])
    postgres.execute("COMMENT ON TABLE eigenline_scores IS 'For the dashboard'")
    write(database, "plant", 2, PC1=[0.2])
    assert nights_of(database, "", "plant") == {"1", "2"}
    assert postgres.frame("SELECT obj_description('eigenline_scores'::regclass)").iloc[0, 0] == "For the dashboard"
    postgres.execute("CREATE TABLE theirs (dataset text, night bigint, PRIMARY KEY (dataset, night))")
    with pytest.raises(SetupError, match="did not create"):
        check_writable(database, "theirs")


def test_text_in_a_database_of_another_encoding(postgres):
    postgres.execute("DROP DATABASE IF EXISTS latin", "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    latin = Database(postgres.url.removesuffix("postgres") + "latin")
    write(latin, "plant", 1, größe=["Zürich"])
    assert held(latin).to_pylist() == [{"dataset": "plant", "night": 1, "größe": "Zürich"}]
    with latin.transaction() as connection:
        assert connection.execute("SELECT größe::bytea FROM eigenline_scores") == [("Zürich".encode("latin-1"),)]
    with pytest.raises(SetupError, match="encoding is UTF8"):
        write(latin, "plant", 2, größe=["서울"])


def test_what_cannot_be_written_is_refused_before_the_work(postgres, database):
    postgres.execute('DROP ROLE IF EXISTS "me@corp"', f"""CREATE ROLE "me@corp" LOGIN PASSWORD '{PASSWORD}'""")
    postgres.execute('GRANT USAGE ON SCHEMA public TO "me@corp"')
    guest = postgres.url.replace("analyst@", "") + "?user=me@corp"
    read_only = f"{postgres.url}?options=-c%20default_transaction_read_only=on"
    write(database, "plant", 1, "ours", PC1=[0.1])
    postgres.execute('GRANT SELECT, DELETE ON ours TO "me@corp"')
    unusable = factor_table()[:1]  # which the work would refuse
    for url, table, remedy in [
        (guest, "new", "permission denied for schema.*Ask for that right"),
        (guest, "ours", "permission denied for table.*Ask for that right"),
        (read_only, "new", "no replica"),
        (read_only, "ours", "no replica"),
        (postgres.url, "absent.new", "Create the schema"),
    ]:
        with pytest.raises(SetupError, match=remedy):
            eigenline.analyze(unusable, to=url, to_table=table)
    check_writable(database, "new")
    with database.transaction() as connection:
        assert [table.name for table in connection.tables()] == ["ours"]


def test_names_and_text_that_postgresql_cannot_hold(database):
    for _ in range(2):
        write(database, "plant", 1, **{"xmin": [1], "ctid": ["a\0b"], "c\0d": [2]})
    expected = {"dataset": "plant", "night": 1, "xmin (input)": 1, "ctid (input)": "a\ufffdb", "c\ufffdd": 2}
    assert held(database).to_pylist() == [expected]


@pytest.mark.parametrize("columns", [1150, 1700])
def test_too_many_scores_get_a_remedy(database, columns):
    with pytest.raises(SetupError, match="smaller k="):
        write(database, "plant", 1, **{f"PC{number}": [0.5] for number in range(columns)})


def test_the_ends_of_the_calendar_are_missing_as_infinity_is(postgres, database):
    postgres.execute(
        "CREATE TABLE ends AS SELECT value::timestamptz AS at, value::date AS day FROM "
        "unnest(ARRAY['9999-12-31 23:59:59', '0001-01-01', 'infinity', '20000-01-01', '2026-03-01']) value"
    )
    assert [column.null_count for column in held(database, "ends").columns] == [4, 4]


@pytest.mark.parametrize(
    "url", ["127.0.0.1:5432/db?user=me@corp", "[::1]:5432,127.0.0.1:5433/db?user=me@corp", "me@corp@127.0.0.1:1/db"]
)
def test_an_at_sign_in_a_user_is_no_password(url):
    assert without_secret(f"postgresql://{url}") == f"postgresql://{url}"


@pytest.mark.parametrize("url", ["me:hunter2?user=x@127.0.0.1/db", "me:hunter2@127.0.0.1:1/db?user=me@corp"])
def test_a_password_is_refused_beside_such_a_user(url):
    with pytest.raises(InputError, match="holds a password"):
        without_secret(f"postgresql://{url}")
