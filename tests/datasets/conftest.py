import pytest

from tests.datasets.feeds import Inbox


@pytest.fixture
def own_home(monkeypatch, tmp_path):
    monkeypatch.setenv("EIGENLINE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("eigenline.formats.durable.flush_one", lambda path: None)  # no power is cut here


@pytest.fixture
def inbox(own_home, tmp_path):
    return Inbox(tmp_path / "inbox")
