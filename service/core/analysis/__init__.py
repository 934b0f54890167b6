"""What the statistics say: rankings, intervals, lift and checks of the model."""
