"""Estimating a Markov model from a log."""
