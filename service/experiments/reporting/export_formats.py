"""The former name, until its last user has moved."""

from service.experiments.reporting.export import as_csv, as_json_lines

__all__ = ["as_csv", "as_json_lines"]
