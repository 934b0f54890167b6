"""Checking assignments against the versions that they name."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from service.core.statistics.sample_counts import HOLDOUT, SampleCounts
from service.experiments.catalogue import Catalogue
from service.experiments.local.slates import Document, Slates, read_document
from service.experiments.outcomes import BadOutcome
from service.experiments.records import AllocationRecord
from service.experiments.schemas.assignments import Assignment


@dataclass(slots=True)
class Group:
    """Assignments of one version with the same exclusions, which all had the same chances."""

    slates: Slates
    index_of: dict[str, int]
    positions: list[int]  # By index.
    excluded: Set[int]  # Positions.
    draws: list["Draw"] = field(default_factory=list)  # Those that are independent.

    def count_in(self, counts: SampleCounts) -> None:
        chances = {self.positions[index]: p for index, p in self.slates.chances().items()}
        logged = Counter(arm for draw in self.draws for arm in draw.arms)
        if self.slates.holdout_share:
            chances[HOLDOUT] = self.slates.holdout_share
            logged[HOLDOUT] = sum(draw.holdout for draw in self.draws)
        counts.add(len(self.draws), chances, logged)


class Draw(NamedTuple):
    group: Group
    arms: list[int]  # Positions.
    holdout: bool
    propensities: list[float]


class Checker:
    """Works out each distinct slate once, since a request holds thousands of a few kinds."""

    def __init__(self, catalogue: Catalogue, versions: Mapping[int, AllocationRecord]) -> None:
        self._catalogue = catalogue
        self._versions = versions
        self._draws: dict[tuple[object, ...], Draw] = {}
        self.groups: dict[tuple[int, frozenset[str]], Group] = {}

    def draw_of(self, assignment: Assignment) -> Draw:
        """Raises BadOutcome, with the field at fault, if its version could not have made it."""
        version, exclude = assignment.version, assignment.exclude or ()
        key = (version, assignment.holdout, *assignment.arms, None, *exclude)
        draw = self._draws.get(key)
        if draw is None:
            terms = version, frozenset(exclude)
            if terms not in self.groups:
                self.groups[terms] = self._group(self._document(version), terms[1])
            draw = self._draws[key] = _draw(self.groups[terms], assignment)
        return draw

    def _document(self, version: int) -> Document:
        if version not in self._versions:
            raise BadOutcome("version", "the allocation has no such version, or it was pruned")
        document = read_document(self._versions[version].document)
        if document["status"] == "paused":
            raise BadOutcome("version", "the experiment was paused in that version")
        return document

    def _group(self, document: Document, exclude: Set[str]) -> Group:
        position_of = self._catalogue.positions
        if unknown := [name for name in exclude if name not in position_of]:
            raise BadOutcome("exclude", f"the experiment has no arm {min(unknown)!r}")
        index_of = {name: index for index, name in enumerate(document["arms"])}
        positions = [position_of[name] for name in index_of]
        excluded = {index_of[name] for name in exclude if name in index_of}
        if len(index_of) - len(excluded) < document["plays"]:
            raise BadOutcome("exclude", "it leaves too few arms for a decision")
        slates = Slates(document, excluded)
        return Group(slates, index_of, positions, frozenset(positions[arm] for arm in excluded))


def _draw(group: Group, assignment: Assignment) -> Draw:
    names, holdout, slates = assignment.arms, bool(assignment.holdout), group.slates
    if len(names) != slates.plays or len(set(names)) != slates.plays:
        raise BadOutcome("arms", f"a decision has {slates.plays} of the arms, none of them twice")
    if unknown := [name for name in names if name not in group.index_of]:
        raise BadOutcome("arms", f"that version has no active arm {unknown[0]!r}")
    if holdout and not slates.holdout_share:
        raise BadOutcome("holdout", "the experiment has no holdout")
    indices = [group.index_of[name] for name in names]
    arms = [group.positions[index] for index in indices]
    if not group.excluded.isdisjoint(arms):
        raise BadOutcome("arms", "one of them is also excluded")
    if not slates.is_possible(indices, holdout):
        side = "its holdout" if holdout else "a decision outside a holdout"
        raise BadOutcome("arms", f"that version never gives these arms to {side}")
    return Draw(group, arms, holdout, slates.propensities(indices))
