"""What reaches a webhook, a chat service or a block, and what counts as delivered."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

from eigenline.datasets.nights.notifications import notify
from eigenline.datasets.store import DataSetStore
from eigenline.schemas.dataset import DataSet, Schedule
from tests.support import drop


@pytest.fixture(scope="module")
def answering():
    """A server that answers /STATUS with that status, and points to /200."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(int(self.path[1:4]))
            self.send_header("Location", self.path if "loop" in self.path else "/200")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", received
        server.shutdown()


@pytest.mark.parametrize("status", [200, 301, 302, 307, 308])
def test_a_plain_webhook_gets_the_documented_json_after_any_redirect(answering, status):
    host, received = answering
    received.clear()
    assert notify("plant", Schedule(notify=f"http://{host}/{status}"), "alarm", "s03 stuck", batch="1.csv")
    wanted = {"dataset": "plant", "event": "alarm", "verdict": "s03 stuck", "batch": "1.csv"}
    assert received[-1] == ("/200", {"text": "Eigenline plant: alarm. s03 stuck"} | wanted)


@pytest.mark.parametrize("path", ["500", "404", "307/loop"])
def test_a_failure_is_to_be_sent_again_and_its_address_is_not_logged(answering, path, caplog):
    assert not notify("plant", Schedule(notify=f"http://me:hush@{answering[0]}/{path}/hush"), "alarm", "s03 stuck")
    assert "was not delivered" in caplog.text
    assert "hush" not in caplog.text


def test_a_block_that_fails_is_to_be_sent_again(flows, answering):
    from prefect.blocks.notifications import SlackWebhook

    for status in (200, 500):  # the block hands any URL to Apprise, whose json:// posts to a host of our choice
        SlackWebhook(url=f"json://{answering[0]}/{status}").save("chat", overwrite=True)
        assert notify("plant", Schedule(notify="slack-webhook/chat"), "alarm", "s03 stuck") == (status == 200)
        assert answering[1][-1][0] == f"/{status}"


def test_a_rejection_reaches_a_block_whose_receiver_first_fails_and_only_once(flows, tmp_path):
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    statuses, received = iter([503, 200]), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(next(statuses))
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, body = f"http://127.0.0.1:{server.server_port}/", {"text": "{{subject}}"}
        CustomWebhookNotificationBlock(name="flaky", url=url, json_data=body, allow_private_urls=True).save("flaky")
        batch = drop("a,b\n", tmp_path / "inbox" / "empty.csv")
        DataSetStore("flaky").define(DataSet(inbox=str(batch.parent), notify="custom-webhook/flaky"))
        runs = [(flows.nightly("flaky", return_state=True).name, len(received)) for _ in range(2)]
        batch.unlink()
        runs.append((flows.nightly("flaky", return_state=True).name, len(received)))
        server.shutdown()
    assert runs == [("Rejected", 1), ("Rejected", 2), ("NothingNew", 2)]
    assert received == ["Eigenline flaky: rejected"] * 2


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize(
    ("url", "needed"),
    [
        (f"https://discord.com/api/webhooks/{'1' * 18}/{'t' * 64}", "content"),
        ("https://chat.googleapis.com/v1/spaces/AAAA/messages?key=k&token=t", "text"),
        (
            "https://prod-1.westus.logic.azure.com:443/workflows/abc/triggers/manual/paths/invoke?api-version=1&sig=s",
            "attachments",
        ),
    ],
)
def test_a_chat_service_gets_its_own_format(monkeypatch, url, needed, status):
    sent = []

    def answer(_adapter, request, **_options):
        sent.append(request)
        response = requests.Response()
        response.status_code, response._content, response.request = status, b"{}", request
        return response

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", answer)  # so that nothing leaves this process
    monkeypatch.setattr("httpx.post", None)
    assert notify("plant", Schedule(notify=url), "alarm", "s03 stuck" + "!" * 5000) == (status == 200)
    body = json.loads(sent[0].body)
    assert sent[0].url.startswith(url.partition("?")[0])
    assert "s03 stuck" in str(body[needed])
    assert "dataset" not in body, "Google Chat refuses a key that it does not know"
    assert len(body.get("content", "")) <= 2000
    assert "github" not in str(body), "no picture is fetched from elsewhere"
