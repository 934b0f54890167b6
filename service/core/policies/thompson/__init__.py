"""Thompson sampling that allows for streaks."""
