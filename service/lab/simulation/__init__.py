"""Running policies against simulated arms."""
