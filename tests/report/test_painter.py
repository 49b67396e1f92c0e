from contextlib import closing

import pytest

from eigenline.report.painter import Painter

DOT = '{"mark": "point", "data": {"values": [{}]}}'


def test_a_painter_that_died_is_replaced_an_error_is_passed_on_and_none_is_left():
    with closing(Painter()) as painter:
        killed = painter.start()
        killed.kill()
        killed.wait()
        assert (picture := painter.png(DOT)).startswith(b"\x89PNG")
        with pytest.raises(ValueError, match="JSON"):
            painter.png("{")
        assert painter.png(DOT) == picture
        last = painter.start()
    assert last.poll() is not None
