"""Turns a log into arms to play, and finds the model to play them with."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from service.core.errors import InvalidModel
from service.core.observation import NO_STATE
from service.experiments.schemas.models import ModelSpec
from service.lab.errors import BadInput
from service.lab.explain import explain
from service.lab.fitting.fit import fit
from service.lab.logs.log import Layout, Log
from service.lab.logs.modelled_log import read_modelled_log
from service.lab.logs.reading import read_log
from service.lab.simulation.sources import Recording, Source, Step

GivenModel = Path | str | Mapping[str, Any]
"""A `model` object, or a JSON file that holds one."""

_MODEL: TypeAdapter[ModelSpec] = TypeAdapter(ModelSpec)


@dataclass(frozen=True)
class _Values:
    """A recording for a family that has no states."""

    recording: Recording

    @property
    def mean(self) -> float:
        return self.recording.mean

    def steps(self, generator: np.random.Generator) -> Iterator[Step]:
        return ((NO_STATE, value) for _, value in self.recording.steps(generator))


def recorded_arms(
    path: Path, layout: Layout, given: GivenModel | None
) -> tuple[Log, ModelSpec, list[Source]]:
    """The log, the given or else the fitted model, and a source for each arm."""
    if given is None:
        log = read_log(path, layout)
        spec = _MODEL.validate_python(fit(log).model)
        steps = list(enumerate(log.rewards))
    else:
        spec = _checked_model(given)
        log, steps = read_modelled_log(path, layout, spec)
    if len(log.arms) < 2:
        raise BadInput(f"{path}: there is only one arm, so there is nothing to choose")
    chains = map(log.chain, range(len(log.arms)))
    if rewards := spec.build().rewards:
        states = np.array([state for state, _ in steps])
        return log, spec, [Recording(states[chain], rewards) for chain in chains]
    sources: list[Source] = []
    for chain in chains:
        used, indices = np.unique(chain, return_inverse=True)
        sources.append(_Values(Recording(indices, [log.rewards[state] for state in used])))
    return log, spec, sources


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
