"""The former name, until its last user has moved."""

from service.experiments.reporting.csv_escaping import unescape_cell

__all__ = ["unescape_cell"]
