"""The mathematics: families, arm statistics and policies. No I/O and no clock."""
