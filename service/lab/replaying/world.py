"""Turns a log into arms to play, and finds the model to play them with."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from service.core.errors import InvalidModel
from service.experiments.schemas.models import ModelSpec
from service.lab.errors import BadInput
from service.lab.explain import explain
from service.lab.fitting.fit import fit
from service.lab.logs.log import Layout, Log
from service.lab.logs.modelled_log import read_modelled_log
from service.lab.logs.reading import read_log
from service.lab.simulation.sources import Recording, Source

GivenModel = Path | str | Mapping[str, Any]
"""A `model` object, or a JSON file that holds one."""

_MODEL: TypeAdapter[ModelSpec] = TypeAdapter(ModelSpec)


def recorded_arms(
    path: Path, layout: Layout, given: GivenModel | None
) -> tuple[Log, ModelSpec, list[Source]]:
    """The log, the given or else the fitted model, and a source for each arm.

    Where values are grouped into levels, a source shows the level and earns the value itself.
    """
    if given is None:
        log = read_log(path, layout)
        spec = _MODEL.validate_python(fit(log).model)
        states = np.searchsorted(log.up_to, log.measured.rewards).tolist() if log.measured else None
        log = replace(log.measured, warnings=log.warnings) if log.measured else log
        values = log.rewards
    else:
        spec = _checked_model(given)
        log, steps = read_modelled_log(path, layout, spec)
        states, values = [state for state, _ in steps], [value for _, value in steps]
    if len(log.arms) < 2:
        raise BadInput(f"{path}: there is only one arm, so there is nothing to choose")
    return log, spec, [Recording(log.chain(arm), values, states) for arm in range(len(log.arms))]


def _checked_model(given: GivenModel) -> ModelSpec:
    place = "model" if isinstance(given, Mapping) else given
    try:
        document = (
            dict(given) if isinstance(given, Mapping) else json.loads(Path(given).read_bytes())
        )
    except OSError as error:
        raise BadInput(f"{place}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{place}: not valid JSON: {error}") from None
    try:
        spec = _MODEL.validate_python(document)
        spec.build()
    except ValidationError as error:
        raise BadInput(f"{place}: {explain(error, document)}") from None
    except InvalidModel as error:
        raise BadInput(f"{place}: {error}") from None
    return spec
