"""What to do about an incident, in words and as a command."""

import shlex

from eigenline.watch.incidents import Fault
from eigenline.watch.tuning import ABSORBED_AFTER

REMEDY_OF = {
    Fault.NIGHT: "resend",
    Fault.COLUMN: "resend",
    Fault.CHANGE: "accept",
    Fault.ROWS: "look",
    Fault.REFERENCE: "promote",
}
NEXT_STEPS = {
    "resend": "Correct the data and send those days again: their nights then run again. If it is right, accept it.",
    "accept": (
        "If the data is wrong, correct it and send the day again. "
        f"If the change is real, wait {ABSORBED_AFTER} nights for it to become normal, or accept it now."
    ),
    "look": "Look at those rows. If they are wrong, correct them and send the day again. If not, accept it.",
    "promote": "Promote the recent nights, so that scores describe the data as it is now.",
}


def command(dataset: str, incident: int, remedy: str) -> str:
    """Return the command that closes an incident whose data is right."""
    words = ["promote", dataset] if remedy == "promote" else ["ack", dataset, str(incident)]
    return shlex.join(["eigenline", *words])


def with_command(dataset: str, incident: int, remedy: str) -> str:
    """Return an incident's next step for a reader who has no button."""
    return f"{NEXT_STEPS[remedy]} The command for that: {command(dataset, incident, remedy)}"
