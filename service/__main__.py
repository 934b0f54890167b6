"""Lets `python -m service` stand in for the `markov-bandit` command."""

from service.cli.main import app

if __name__ == "__main__":
    app(prog_name="markov-bandit")
