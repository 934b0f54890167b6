"""What is counted about the arms, one statistic to a file."""
