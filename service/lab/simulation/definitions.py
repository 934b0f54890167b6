"""Moved to `contenders`."""

from service.lab.simulation.contenders import check_contenders, checked_definition, definition_for

__all__ = ["check_contenders", "checked_definition", "definition_for"]
