"""Running policies against the arms of a log."""
