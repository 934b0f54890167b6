"""Which arms have changed, so that whatever is derived from them can be updated cheaply."""

_SPARE_ENTRIES = 256


class Journal(list[int]):
    """Arm positions in the order that they changed. A reader's place counts dropped ones too."""

    __slots__ = ("arms", "dropped")
    mark = list.append

    def __init__(self) -> None:
        self.arms = self.dropped = 0

    def mark_all(self, arms: int) -> None:
        self.arms = arms
        self.dropped += len(self) + 1
        self.clear()

    def trim(self) -> None:
        """Drops old entries. A reader that has fallen behind them is told of every arm."""
        if (surplus := len(self) - self.arms - _SPARE_ENTRIES) > self.arms:
            del self[:surplus]
            self.dropped += surplus
