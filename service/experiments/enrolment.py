"""Who is enrolled, and which rule gives a request its arms.

`Enrolment.rule` is the order of precedence. The clients repeat it for local decisions, and
`clients/draws.json` holds them to the same results.
"""

from collections.abc import Iterator
from itertools import count
from typing import Literal

from service.core.decision import Context
from service.core.subject_draws import HOLDOUT, TRAFFIC, SubjectDraws
from service.experiments.catalogue import Catalogue
from service.experiments.records import Subject

UNENROLLED_ID = "unenrolled"
"""The id of every decision that is not logged. Rewards that name it are ignored."""

Reason = Literal["shipped", "override", "audience", "traffic"]
"""Why a request is not enrolled."""

Rule = Reason | Literal["kept", "holdout", "frozen", "policy"]


class Enrolment:
    """The rules of one definition. Make another when the settings change."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._settings = settings = catalogue.settings
        self._definition = definition = settings.definition
        self._traffic, self._holdout = definition.traffic, definition.holdout
        self._overrides = definition.overrides or {}
        self._audience = {
            feature: set(map(_comparable, values))
            for feature, values in (definition.audience or {}).items()
        }
        self._requests = count()
        self.salt = catalogue.digest("allocation salt")[:16]
        self._draws = SubjectDraws(self.salt)

    def rule(
        self,
        subject: str | None,
        context: Context | None,
        keeps_arms: bool = False,
        stored: Subject | None = None,
        round_: int = 0,
        now: int = 0,
    ) -> Rule:
        """The first rule that applies. A paused experiment has refused the request by now.

        `keeps_arms` says that the subject is enrolled, or holds a promise. Under every rule, an
        arm that is retired or excluded is replaced by a stand-in.
        """
        status = self._settings.status
        if status == "shipped":
            return "shipped"
        if subject in self._overrides:
            return "override"
        if keeps_arms:
            return "kept"
        if self._audience and not self._in_audience(context or {}):
            return "audience"
        if self._traffic < 1 and self._traffic_draw(subject, now) >= self._traffic:
            return "traffic"
        if self._holdout and self.in_holdout(subject, stored, round_):
            return "holdout"
        return "frozen" if status == "frozen" else "policy"

    def unenrolled_arms(self, subject: str | None = None) -> Iterator[int]:
        """Every arm, some more than once, in the order in which the unenrolled get them."""
        positions = self._catalogue.positions
        if self._settings.winners:
            yield from self._settings.winners
        elif subject is not None and subject in self._overrides:
            yield positions[self._overrides[subject]]
        yield self._catalogue.control
        yield from (positions[name] for name in self._definition.holdout_arms)
        yield from range(len(positions))

    def is_left_out(self, subject: str) -> bool:
        """Whether the name alone shows that this subject's events should be ignored."""
        highest = self._settings.highest_traffic
        return subject in self._overrides or (
            highest < 1 and self._draws.uniform(subject, TRAFFIC) >= highest
        )

    def in_holdout(self, subject: str | None, stored: Subject | None, round_: int) -> bool:
        """Follows from a hash, so a subject keeps its side on every replica and in every client."""
        holdout, settings = self._holdout, self._settings
        if holdout is None:
            return False
        if subject is None:
            return _uniform(self._catalogue.digest(f"holdout {round_}")) < holdout.share
        if not settings.public_holdout:
            # An experiment from before local decisions chose sides by the secret hash, which
            # clients cannot have. Its subjects keep those sides until it publishes an allocation,
            # and where it could publish one, new subjects get the side that clients would give.
            if stored is not None and stored.holdout is not None:
                return stored.holdout
            if stored is not None or not settings.policy.abilities.local:
                return _uniform(self._catalogue.subject_hash(subject)) < holdout.share
        return self._draws.uniform(subject, HOLDOUT) < holdout.share

    def _in_audience(self, context: Context) -> bool:
        listed = self._audience.items()
        return all(_comparable(context.get(feature)) in values for feature, values in listed)

    def _traffic_draw(self, subject: str | None, now: int) -> float:
        if subject is not None:
            return self._draws.uniform(subject, TRAFFIC)
        # Not by the round, which stays the same for as long as nobody is enrolled.
        return _uniform(self._catalogue.digest(f"traffic {now} {next(self._requests)}"))


def _uniform(digest: str) -> float:
    return int(digest, 16) / 2**128


def _comparable(value: object) -> tuple[bool, object]:
    """As in JSON, `true` is not 1. A vector matches nothing."""
    return isinstance(value, bool), tuple(value) if isinstance(value, list) else value
