"""The subjects that this process remembers, so that a returning one keeps its arms."""

import threading
import time
from collections import OrderedDict
from dataclasses import dataclass, replace

from markov_bandit_client.messages import Decision, Json


@dataclass(slots=True)
class Subject:
    """`since` is when its time with these arms began, on the monotonic clock.

    Where the unit is the subject, it is infinite until the service confirms the upload. The
    service's window runs from the upload, so the client's never ends first.
    """

    decision: Decision
    enrolment: int
    since: float
    stand_ins: tuple[str, ...] = ()


class Subjects:
    """Forgets the least recently seen first. Hold `lock` around `recall` and `remember`."""

    def __init__(self, room: int) -> None:
        self.lock = threading.Lock()
        self._room = room
        self._salt = ""
        self._by_name: OrderedDict[str, Subject] = OrderedDict()

    def recall(self, name: str, salt: str) -> Subject | None:
        if salt != self._salt:  # The experiment was deleted, and another has taken its key.
            self._salt = salt
            self._by_name.clear()
        subject = self._by_name.get(name)
        if subject is not None:
            self._by_name.move_to_end(name)
        return subject

    def remember(self, name: str, subject: Subject) -> None:
        self._by_name[name] = subject
        if len(self._by_name) > self._room:
            self._by_name.popitem(last=False)

    def settle(self, assignments: list[Json], receipt: Json | None, keep_seconds: float) -> None:
        """Takes the service's word on uploaded enrolments. No receipt means that it refused them.

        A subject that another process enrolled first gets the arms that stand. One that was not
        taken is forgotten, so that its next visit enrols it.
        """
        standing = {each["id"]: each for each in receipt["standing"]} if receipt else {}
        now = time.monotonic()
        with self.lock:
            for assignment in assignments:
                subject = "enrolment" in assignment and self._by_name.get(assignment["subject"])
                if not subject or subject.decision.id != assignment["id"]:
                    continue
                subject.since = now
                if receipt is None or receipt["ignored"]:
                    del self._by_name[assignment["subject"]]
                elif first := standing.get(assignment["id"]):
                    _adopt(subject, first, keep_seconds)


def _adopt(subject: Subject, standing: Json, keep_seconds: float) -> None:
    subject.enrolment = standing["enrolment"]
    if standing["seconds"] is not None:
        subject.since += standing["seconds"] - keep_seconds
    arms, holdout = tuple(standing["arms"]), standing["holdout"]
    if (arms, holdout) != (subject.decision.arms, subject.decision.holdout):
        subject.decision = replace(subject.decision, arms=arms, holdout=holdout, propensities=None)
