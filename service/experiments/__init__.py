"""What an experiment is, and what a decision, a reward or a closing window does to it."""
