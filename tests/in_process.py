"""The `eigenline` command, run in the tests' own process, which saves it five seconds of start-up."""

import io
import logging
import os
import signal
import subprocess
import sys
import warnings
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from eigenline.cli.main import main
from eigenline.report.painter import painter
from tests.support import Cli


class InProcessCli(Cli):
    """Calls the command's `main`, on the Prefect server of the `flows` fixture, with plain functions for tasks.

    Libraries have read their settings already, so a test of those needs a real process.
    """

    def __call__(self, *arguments, cwd=None):
        """Run one command, and return its exit status and output as a `CompletedProcess`."""
        from eigenline.tasks.step import without_tasks

        variables = {name: str(value) for name, value in ({"EIGENLINE_HOME": self.home} | self.environment).items()}
        with (
            _as_if_a_process(["eigenline", *map(str, arguments)], variables, cwd or self.home.parent),
            redirect_stdout(io.StringIO()) as output,
            redirect_stderr(io.StringIO()) as errors,
            without_tasks(),
            pytest.raises(SystemExit) as exited,
        ):
            main()
        assert "Traceback" not in errors.getvalue(), errors.getvalue()
        return subprocess.CompletedProcess(arguments, exited.value.code, output.getvalue(), errors.getvalue())


@contextmanager
def _as_if_a_process(argv, variables, folder):
    """Give `main` its arguments, environment and folder, and afterwards undo what it sets for a whole process."""
    logger = logging.getLogger("eigenline")
    with ExitStack() as stack:
        for patch in (
            chdir(folder),
            warnings.catch_warnings(),
            mock.patch.dict(os.environ, variables),
            mock.patch.object(sys, "argv", argv),
            mock.patch.object(os, "_exit", sys.exit),
            mock.patch.object(signal, "signal"),
            mock.patch.object(logging, "raiseExceptions", logging.raiseExceptions),
            mock.patch.multiple(logger, handlers=logger.handlers, propagate=logger.propagate),
            mock.patch.object(painter, "close"),  # the next command draws with the same process
        ):
            stack.enter_context(patch)
        yield
