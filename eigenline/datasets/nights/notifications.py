"""Telling somebody: a webhook, a chat service, or one of Prefect's notification blocks."""

import logging
import re
from typing import Any

import httpx

from eigenline.schemas.dataset import Event, Schedule

log = logging.getLogger("eigenline")
_MOST_REDIRECTS = 5
_DISCORD = re.compile(r"(?i)//(\w+\.)?discord(app)?\.com/api(/v\d+)?/")  # of which Apprise knows one spelling


def notify(name: str, schedule: Schedule, event: Event, verdict: str, **details: object) -> bool:
    """Send an event of the data set ``name``. Returns False if it should be sent again.

    A failure is logged without the address, which is often a secret.
    """
    if not schedule.notify or event not in schedule.notify_on:
        return True
    address, subject = schedule.notify, f"Eigenline {name}: {event}"
    text = f"{verdict}. {details['next']}" if details.get("next") else verdict
    try:
        if "://" not in address:
            _notify_block(address, subject, _inert(text))
        elif (chat := _chat_service(address)) is None:
            body = {"text": _inert(f"{subject}. {text}"), "dataset": name, "event": event, "verdict": verdict}
            _post(address, body | details)
        elif not chat.notify(_inert(text), subject):
            raise ConnectionError
    except Exception as error:  # a block may raise anything, and no notification may cost a night its result
        status = f" {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else ""
        log.warning("The %s notification of %s was not delivered (%s%s).", event, name, type(error).__name__, status)
        return False
    return True


def _notify_block(address: str, subject: str, text: str) -> None:
    from prefect.blocks.core import Block

    block: Any = Block.load(address, _sync=True)  # type: ignore[call-arg]
    with block.raise_on_failure():  # otherwise most blocks fail in silence
        block.notify(text, subject, _sync=True)


def _chat_service(url: str) -> Any:
    """Return Apprise's sender for a webhook of Discord, Google Chat or Teams, which refuse our JSON.

    None for any other.
    """
    from apprise.plugins.discord import NotifyDiscord
    from apprise.plugins.google_chat import NotifyGoogleChat
    from apprise.plugins.workflows import NotifyWorkflows

    for service in (NotifyDiscord, NotifyGoogleChat, NotifyWorkflows):
        if options := service.parse_native_url(_DISCORD.sub("//discord.com/api/", url)):
            thread = {"thread": options["qsd"]["thread_id"]} if "thread_id" in options["qsd"] else {}
            return service(**options | thread | {"overflow": "truncate", "include_image": False, "avatar": False})
    return None


def _post(url: str | httpx.URL, body: dict[str, object]) -> None:
    """Post again where a redirect points. HTTP clients follow a 301 or 302 with a GET, which would drop the body."""
    for _ in range(_MOST_REDIRECTS + 1):
        response = httpx.post(url, json=body, timeout=15)
        if response.status_code == httpx.codes.SEE_OTHER:  # taken, with the answer elsewhere
            return
        if not response.next_request or (response.url.scheme, response.next_request.url.scheme) == ("https", "http"):
            break
        url = response.next_request.url
    response.raise_for_status()


def _inert(text: str) -> str:
    """Return the text with <!channel> and @everyone disarmed. Chat services act on them, even in a column's name."""
    return text.replace("<", "<\u2060").replace("@", "@\u2060")
