"""Telling somebody: a webhook, or one of Prefect's notification blocks."""

import logging

import httpx

from eigenline.schemas.settings import DataSet, Event

log = logging.getLogger("eigenline")


def notify(name: str, dataset: DataSet, event: Event, verdict: str, **details: object) -> bool:
    """Whether there is nothing more to send. A failure is logged without the address, which is often a secret."""
    if not dataset.notify or event not in dataset.notify_on:
        return True
    subject = f"Eigenline {name}: {event}"
    try:
        if "://" in dataset.notify:
            body = {"text": _inert(f"{subject}. {verdict}"), "dataset": name, "event": event, "verdict": verdict}
            httpx.post(dataset.notify, json=body | details, timeout=15).raise_for_status()
        else:
            from prefect.blocks.core import Block

            block = Block.load(dataset.notify, _sync=True)  # type: ignore[call-arg]
            block.notify(_inert(verdict), subject, _sync=True)  # type: ignore[union-attr]
    except Exception as error:  # a block may raise anything, and no notification may cost a night its result
        status = f" {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else ""
        log.warning("The %s notification of %s was not delivered (%s%s).", event, name, type(error).__name__, status)
        return False
    return True


def _inert(text: str) -> str:
    """Chat services act on <!channel> and @everyone, which a column's name could hold."""
    return text.replace("<", "<\u2060").replace("@", "@\u2060")
