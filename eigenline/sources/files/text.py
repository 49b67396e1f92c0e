"""A text file as chunks of whole lines in UTF-8."""

import codecs
import io
import sys
from collections.abc import Iterator

import charset_normalizer

from eigenline.errors import InputError, option
from eigenline.sources.files.opening import opened
from eigenline.words import size

LONGEST_LINE = 8_000_000
START_BYTES = 1_000_000
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "cp949", "cp932", "gb18030", "cp950", "cp1251"]
_FOOT = 65_536  # less than this is not left for a chunk of its own
_FIRST_LINES = 30  # that the first chunk must have, to show the layout


def encoding_of(location: str, earlier: str | None) -> str:
    """Return the name of a text file's encoding.

    Of those that can read its first text beyond ASCII, that is UTF-8, or else an ``earlier`` file's, or else the
    likeliest.
    """
    with opened(location) as stream:
        start = stream.read(START_BYTES) + stream.readline(LONGEST_LINE)
        while start.isascii() and b"\x00" not in start and (more := stream.read(START_BYTES)):
            start = more + stream.readline(LONGEST_LINE)
        if start.isascii() and b"\x00" not in start:
            return "utf_8"
        start += stream.read(1 if start.endswith(b"\x00\n") else 0)  # the other half of a UTF-16 line feed
    readings = charset_normalizer.from_bytes(start, cp_isolation=_ENCODINGS, threshold=1.0)
    possible = [name for reading in readings for name in reading.could_be_from_charset]
    if not possible:
        raise InputError(f"{location} is not text in a known encoding. If it is a table, use {option('encoding')}.")
    return next(name for name in ("utf_8", earlier, *possible) if name in possible)


def is_utf8(encoding: str) -> bool:
    """Return whether an encoding's name, however it is spelled, means UTF-8."""
    return codecs.lookup(encoding).name == "utf-8"


def chunks_of(
    location: str, encoding: str, chunk_bytes: int, start: int = 0, stop: int = sys.maxsize
) -> Iterator[tuple[bytes, bool]]:
    """Yield chunks of whole lines in UTF-8, each with whether it is the last.

    The first chunk has enough to show the layout.

    Of UTF-8 it can read just the bytes from ``start`` to ``stop``.
    """
    with opened(location) as stream:
        stream.seek(start)
        text = io.TextIOWrapper(stream, encoding, newline="")
        as_is = is_utf8(encoding)  # decoding it only to encode it again would cost a tenth more

        def read(amount: int) -> bytes:
            return stream.read(min(amount, stop - stream.tell())) if as_is else text.read(amount).encode()

        try:
            ahead, rest, first = read(4).removeprefix(b"" if start else codecs.BOM_UTF8), b"", True
            while ahead:
                pieces = [rest, ahead, read(chunk_bytes)]
                if len(ahead := read(_FOOT)) < _FOOT:
                    pieces, ahead = [*pieces, ahead], b""
                rest = b"".join(pieces)
                if b"\r" in rest:
                    cut_in_two = rest.endswith(b"\r") and ahead.startswith(b"\n")
                    rest = (rest[:-1] if cut_in_two else rest).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                _check(rest, location)
                end = _end_of_lines(rest) if ahead else len(rest.removesuffix(b"\x1a"))
                too_few = first and ahead and end < 4 * LONGEST_LINE and rest.count(b"\n", 0, end) < _FIRST_LINES
                if end and not too_few:
                    lines, rest, first = rest[:end], rest[end:], False
                    yield lines if lines.isascii() else lines.decode().encode(), not ahead and stop == sys.maxsize
        except UnicodeError as error:
            raise InputError(
                f"{location} is not {encoding.replace('_', '-')} throughout. Give {option('encoding')} the right one."
            ) from error


def _check(data: bytes, location: str) -> None:
    """Raise InputError if the text holds NUL bytes, or a line longer than the limit."""
    if b"\x00" in data:
        raise InputError(
            f"{location} holds NUL bytes, so it is damaged or is no table. Save it again, or use {option('encoding')}."
        )
    position = 0
    while position + LONGEST_LINE < len(data):
        position = data.rfind(b"\n", position, position + LONGEST_LINE) + 1
        if not position:
            raise InputError(f"{location} has a line longer than the limit of {size(LONGEST_LINE)}. Is it a table?")


def _end_of_lines(data: bytes) -> int:
    """Return the offset just past the last line break that is not inside quotes."""
    last = end = data.rfind(b"\n") + 1
    quotes = data.count(b'"', 0, end) if b'"' in data else 0
    for _ in range(100):
        if quotes % 2 == 0 and end:
            return end
        earlier = data.rfind(b"\n", 0, max(end - 1, 0)) + 1
        quotes, end = quotes - data.count(b'"', earlier, end), earlier
    return last
