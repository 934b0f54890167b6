"""The policy for arms that move whether they are played or not."""
