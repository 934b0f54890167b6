"""Between the positions, rounds and scores of the core, and what clients call them."""

from collections.abc import Sequence
from hashlib import blake2b

from service.experiments.outcomes import Outcomes
from service.experiments.records import DecisionRecord
from service.experiments.refusals import refuse_faults
from service.experiments.settings import Settings


class Catalogue:
    def __init__(self, settings: Settings) -> None:
        definition = settings.definition
        self.outcomes = Outcomes(definition.model, definition.goal)
        self.default_outcome = definition.default_outcome()
        self._keyed = blake2b(key=bytes.fromhex(settings.secret), digest_size=16)
        self._id_prefix = self.digest("decision ids")[:12] + "-"
        self.use(settings)

    def use(self, settings: Settings) -> None:
        self.settings, self.definition = settings, settings.definition
        self.positions = {name: index for index, name in enumerate(settings.arm_names)}

    @property
    def control(self) -> int:
        """The position of the arm that others are compared with. It may be retired."""
        definition = self.definition
        return self.positions[definition.control or (definition.holdout_arms or definition.arms)[0]]

    def positions_of(self, names: Sequence[str], pointer: str) -> list[int]:
        faults = [
            (f"{pointer}/{index}", f"the experiment has no arm {name!r}")
            for index, name in enumerate(names)
            if name not in self.positions
        ]
        if faults:
            raise refuse_faults(faults)
        return [self.positions[name] for name in names]

    def digest(self, text: str) -> str:
        """A hash that only this experiment can make."""
        hashed = self._keyed.copy()
        hashed.update(text.encode())
        return hashed.hexdigest()

    def subject_hash(self, name: str) -> str:
        return self.digest(f"subject {name}")

    def decision_id(self, decision: DecisionRecord) -> str:
        return decision.client_id or self.own_id(decision.round, decision.created_at)

    def own_id(self, round_: int, created_at: int) -> str:
        # The time tells apart two decisions of one round, either side of a restored backup.
        return f"{self._id_prefix}{round_}-{created_at & 0xFFFFF:x}"

    def round_of(self, decision_id: str) -> int:
        """The round that an id names, or 0 if this experiment did not make the id."""
        if not decision_id.startswith(self._id_prefix):
            return 0
        digits = decision_id.removeprefix(self._id_prefix).partition("-")[0]
        return int(digits) if digits.isdecimal() and len(digits) < 19 else 0
