"""Cheap ways to run the product: the flows as plain functions, and the command in the tests' own process.

Prefect's engine and server are three quarters of a small flow run, and a new process costs five seconds more.
"""

import inspect
import io
import logging
import os
import signal
import subprocess
import sys
import uuid
import warnings
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from eigenline.cli.main import main
from eigenline.report.painter import painter
from tests.support import Cli


@contextmanager
def without_engine():
    """Make flows and their steps plain calls, which Prefect neither records nor retries. All else is real."""
    from prefect import Flow
    from prefect.artifacts import Artifact
    from prefect.client.orchestration import SyncPrefectClient
    from prefect.logging import disable_run_logger

    from eigenline.tasks.step import without_tasks

    with (
        mock.patch.object(Flow, "__call__", _call_plainly),
        mock.patch.object(SyncPrefectClient, "update_flow_run"),
        mock.patch.object(Artifact, "create"),
        disable_run_logger(),
        without_tasks(),
    ):
        yield


def _call_plainly(flow, *arguments, return_state=False, **keywords):
    """Call a flow's function, and return its result or its last state, as Prefect's engine would."""
    from prefect.runtime import flow_run
    from prefect.states import Completed, Failed, State

    given, run_id = inspect.signature(flow.fn).bind(*arguments, **keywords).arguments, str(uuid.uuid4())
    with mock.patch.dict(flow_run.FIELDS, id=lambda: run_id, flow_name=lambda: flow.name, parameters=lambda: given):
        try:
            outcome = flow.fn(*arguments, **keywords)
        except Exception as error:
            outcome = Failed(message=f"Flow run encountered an exception: {error!r}", data=error)
    state = outcome if isinstance(outcome, State) else Completed(data=outcome)
    return state if return_state else state.result()


class InProcessCli(Cli):
    """Calls the command's `main`, with its flows `without_engine`. It needs the `servers` fixture.

    Libraries have read their settings already, so a test of those needs a real process.
    """

    def __call__(self, *arguments, cwd=None):
        """Run one command, and return its exit status and output as a `CompletedProcess`."""
        variables = {name: str(value) for name, value in ({"EIGENLINE_HOME": self.home} | self.environment).items()}
        painter.start()  # it serves every test, and must not seem to be a process of this home
        with (
            _as_if_a_process(["eigenline", *map(str, arguments)], variables, cwd or self.home.parent),
            redirect_stdout(io.StringIO()) as output,
            redirect_stderr(io.StringIO()) as errors,
            without_engine(),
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
