"""Each way in which Discord spells a webhook."""

import json

import pytest
import requests

from eigenline.datasets.nights.notifications import notify
from eigenline.schemas.dataset import Schedule

HOOK = f"webhooks/{'1' * 18}/{'t' * 64}"


@pytest.mark.parametrize("query", ["", "?thread_id=42"])
@pytest.mark.parametrize("start", ["discord.com/api/v10", "ptb.discord.com/api", "canary.discordapp.com/api/v9"])
def test_a_message_is_posted_to_the_webhook_and_its_thread(monkeypatch, start, query):
    sent = []

    def answer(_adapter, request, **_options):
        sent.append(request)
        response = requests.Response()
        response.status_code, response._content, response.request = 204, b"", request
        return response

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", answer)  # so that nothing leaves this process
    monkeypatch.setattr("httpx.post", None)
    assert notify("plant", Schedule(notify=f"https://{start}/{HOOK}{query}"), "alarm", "s03 stuck")
    assert [request.url for request in sent] == [f"https://discord.com/api/{HOOK}{query}"]
    assert "s03 stuck" in json.loads(sent[0].body)["content"]
