"""Thompson sampling that allows for streaks, moving base rates, slots and pending plays."""
