"""Charts as PNG, from a process of their own: the renderer holds the interpreter's lock, and is slow to start.

The process answers each line with one of base64, or with `!` and an error, and ends when its input closes.
"""

import base64
import os
import subprocess
import sys
import threading

from eigenline.errors import ServiceError

_SCRIPT = "script"
_EMPTY = '{"mark": "text", "encoding": {"text": {"value": "."}}, "data": {"values": [{}]}}'


class Painter:
    """The handle of the process that draws charts. It starts on demand, and threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> "subprocess.Popen[bytes]":
        """Return the drawing process, which is started first unless it is running."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # out of Ctrl-C's reach
                )
            return self._process

    def png(self, spec: str) -> bytes:
        """Return the PNG of a Vega-Lite specification, given as JSON on one line."""
        return self._ask(spec)

    def script(self) -> str:
        """Return Vega and Vega-Lite bundled as one script, for a page."""
        return self._ask(_SCRIPT).decode()

    def _ask(self, request: str) -> bytes:
        """Return the drawing process's answer to one line. Raises ServiceError if the process stops."""
        with self._lock:
            process, answer = self.start(), b""
            assert process.stdin and process.stdout
            try:
                process.stdin.write(request.encode() + b"\n")
                process.stdin.flush()
                answer = process.stdout.readline()
            except BrokenPipeError:
                pass
            finally:
                if not answer.endswith(b"\n"):  # after an interruption, it would go to the next call
                    self.close()
            if not self._process:
                raise ServiceError(f"The process that draws the charts stopped with status {process.returncode}.")
            if answer.startswith(b"!"):
                raise ValueError(answer[1:].decode().strip())
            return base64.b64decode(answer)

    def close(self) -> None:
        """Stop the drawing process, if it runs. The next request starts another."""
        with self._lock:
            process, self._process = self._process, None
            if process:
                process.kill()
                process.communicate()


painter = Painter()


def _serve() -> None:
    """Answer each line of standard input, as the drawing process, until that closes."""
    from vl_convert import javascript_bundle, vegalite_to_png

    vegalite_to_png(_EMPTY)
    for request in map(str.strip, sys.stdin):
        try:
            if request == _SCRIPT:
                answer = javascript_bundle("window.vegaEmbed = vegaEmbed;").encode()
            else:
                answer = vegalite_to_png(request, scale=1.5, allowed_base_urls=[])
            print(base64.b64encode(answer).decode(), flush=True)
        except ValueError as error:
            print(f"!{str(error)!a}", flush=True)
    os._exit(0)


if __name__ == "__main__":
    _serve()
