"""A real PostgreSQL on loopback, for the tests and the benchmarks."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa

from tests.support import free_port, wait_for

PASSWORD = "qu1nce/p@ss w%rd#"


class Postgres:
    def __init__(self, port):
        self.port, self.url = port, f"postgresql://analyst@127.0.0.1:{port}/postgres"

    @contextmanager
    def cursor(self):
        from urllib.parse import quote

        from adbc_driver_postgresql import dbapi

        uri = f"{self.url}?password={quote(PASSWORD, safe='')}"
        with dbapi.connect(uri, autocommit=True) as connection, connection.cursor() as cursor:
            yield cursor

    def execute(self, *statements):
        with self.cursor() as cursor:
            for statement in statements:
                cursor.executescript(statement)

    def frame(self, query):
        with self.cursor() as cursor:
            return cursor.execute(query).fetch_arrow_table().to_pandas()

    def put(self, name, frame, mode="replace"):
        with self.cursor() as cursor:
            cursor.adbc_ingest(name, pa.Table.from_pandas(frame, preserve_index=False), mode)

    def answers(self):
        from adbc_driver_manager import Error

        with suppress(Error):
            self.execute("SELECT 1")
            return True
        return False


@contextmanager
def running_postgres():
    programs = Path(shutil.which("postgres")).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory(prefix="eigenline-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD)
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        login = ["--username=analyst", "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run(
            [programs / "initdb", "data", *login, "--no-sync", "--no-locale", "-EUTF8"], check=True, **options
        )
        server = Postgres(free_port())
        listening = ["-h", "127.0.0.1", "-p", str(server.port), "-k", ""]
        process = subprocess.Popen(
            [programs / "postgres", "-D", "data", "-F", *listening], stderr=subprocess.DEVNULL, **options
        )
        try:
            wait_for(lambda: server.answers() or process.poll() is not None)
            assert process.poll() is None, "PostgreSQL did not start"
            yield server
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait()
