"""The rules that choose k without a target, by name."""

import re
from collections.abc import Callable

from eigenline.core.rules import auto, classic, noise, serial
from eigenline.core.rules.evidence import Answer, Evidence
from eigenline.core.rules.neighbours import ByNeighbours
from eigenline.errors import InputError

RULES: dict[str, Callable[[Evidence], Answer]] = {
    "auto": auto.choose,
    "cumulative": classic.cumulative,
    "jolliffe": classic.jolliffe,
    "kaiser": classic.kaiser,
    "elbow": classic.elbow,
    "broken_stick": classic.broken_stick,
    "horn": noise.horn,
    "map": classic.velicer_map,
    "gavish_donoho": noise.gavish_donoho,
    "minka": noise.minka,
    "onatski": noise.onatski,
}
# The rules that hold the table against chance. The others describe its spectrum, whatever made that.
_TESTS = ("auto", "horn", "minka", "map", "gavish_donoho", "onatski")
_WEIGHING_ROWS = _TESTS[:3]  # those that can allow for rows being worth less than their number

Request = int | float | str | ByNeighbours  # a number of components, a share of the variance, or a rule's name


def parse_request(value: object) -> Request:
    """Return a number of components, a share or a rule's name, from ``3``, ``0.9``, ``"90%"`` or ``"broken-stick"``."""
    text = str(value).strip().lower()
    if (name := text.replace("-", "_")) in RULES:
        return name
    if re.fullmatch(r"[0-9]{1,9}", text) and int(text) > 0:
        return int(text)
    if found := re.fullmatch(r"(?P<neighbours>neighbou?rs *= *)?(?P<share>[0-9]*\.?[0-9]+)%?", text):
        share = float(found["share"]) / (100 if text.endswith("%") else 1)
        if 0 < share <= 1:
            return ByNeighbours(share) if found["neighbours"] else share
    raise InputError(
        f"k cannot be {value!r}. Give a number of components (3), a share of the variance (0.9), "
        f"a share of each row's nearest neighbours to keep (neighbours=0.9), or a rule: {', '.join(RULES)}."
    )


def answer(request: Request, evidence: Evidence) -> Answer:
    """Return the k that a request comes to, with its reason.

    It is never above the numerical rank. A rule may answer 0, or abstain.
    """
    if isinstance(request, str):
        if request not in evidence.answers:
            varies = evidence.spectrum.rank
            evidence.answers[request] = _by_rule(request, evidence) if varies else Answer(0, "no column varies")
        found = evidence.answers[request]
    elif isinstance(request, ByNeighbours):
        found = request.answer(evidence)
    elif isinstance(request, float):
        found = classic.cumulative(evidence, request)
    else:
        found = Answer(request, "as asked")
    rank = evidence.spectrum.rank
    if found.k is not None and found.k > rank:
        limit = "only that many were computed" if evidence.spectrum.partial else "the table's rank allows no more"
        return Answer(rank, f"{rank} instead of {found.k}: {limit}")
    return found


def _by_rule(name: str, evidence: Evidence) -> Answer:
    """Return a rule's answer. A test leaves out what rows that follow each other in time would show by themselves."""
    if name not in _TESTS or not evidence.stand_ins:
        return RULES[name](evidence)
    usable = evidence.stand_ins if name in _WEIGHING_ROWS else [serial.CHANGES]
    answers = {where: answer(name, evidence.stand_ins[where]) for where in usable}
    where, found = max(answers.items(), key=lambda item: item[1].k or 0)
    return Answer(found.k, f"{found.reason} (counted on {where}, since the rows follow each other in time)")


def insist(request: Request, found: Answer) -> int:
    """Return the answer's k, or raise `InputError` if the rule that the user named abstains."""
    if found.k is None:
        raise InputError(f"The rule {request} cannot choose k here: {found.reason}. Use auto, or give a number.")
    return found.k
