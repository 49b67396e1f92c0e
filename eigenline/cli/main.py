"""The entry point: parse, run one command, and turn its failure into a message and an exit status."""

import logging
import os
import signal
import sys
import threading
import traceback
import warnings

from eigenline.cli.options import parser
from eigenline.errors import InputError, explain

DONE, FAILED, BAD_INPUT = 0, 1, 2


def main() -> None:
    """Run the command in `sys.argv`, and exit with 0 if it was done, 2 for bad input, or 1 for any other failure."""
    arguments = parser().parse_args()
    from eigenline.cli import commands, terminal
    from eigenline.runtime import environment, startup, tuning

    tuning.before_imports()
    environment.use_own_defaults()
    os.environ.update(
        environment.PRIVATE | ({} if arguments.verbose or arguments.command == "up" else environment.QUIET)
    )
    if not arguments.verbose:
        warnings.simplefilter("ignore")  # the libraries' own, which an analyst cannot act on
        logging.raiseExceptions = False  # or Prefect prints each log line that its server did not take
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    sys.unraisablehook = repeat_a_lost_interrupt
    try:
        tuning.in_a_large_frame(lambda: getattr(commands, arguments.command)(arguments))
        status = DONE
    except KeyboardInterrupt:
        terminal.warn("Stopped.")
        status = FAILED
    except BrokenPipeError:  # as after `| head`
        status = DONE
    except Exception as error:
        if arguments.verbose:
            traceback.print_exc(file=sys.stderr)
        terminal.warn(explain(error))
        status = BAD_INPUT if isinstance(error, InputError) else FAILED
    startup.leave(status)


def repeat_a_lost_interrupt(ignored: "sys.UnraisableHookArgs") -> None:
    """Interrupt again if Ctrl-C fell in a finalizer or a callback, where Python ignores exceptions."""
    if ignored.exc_type is KeyboardInterrupt:
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(ignored)
