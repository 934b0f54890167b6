"""Between an experiment's settings and the rows of the tables `settings` and `arms`.

The column `definition` holds the definition as it was created. The live one is that, with the
rows of `arms`, the columns `policy` and `description`, and the other fields that have changed
since. Those are in `options`, beside every field of `Settings` that has no column of its own.
"""

from dataclasses import fields
from operator import itemgetter

import orjson
from pydantic import TypeAdapter

from service.core.statistics.base import statistics_digest
from service.experiments.schemas.definition import Definition
from service.experiments.settings import Settings
from service.store.backends.bulk import Row

_STORED_APART = {"arms", "arm_features", "policy", "description"}
_IN_COLUMNS = {"definition", "created_as", "secret", "created_at", "model_warnings"}
_IN_COLUMNS |= {"policy_arms", "status", "retired", "frozen_order"}
_IN_OPTIONS = {field.name for field in fields(Settings)} - _IN_COLUMNS
_SETTINGS = TypeAdapter(Settings)


def settings_row(id_: int, settings: Settings) -> Row:
    definition, first = settings.definition, settings.created_as
    live = definition.model_dump(mode="json", exclude=_STORED_APART)
    options = {
        name: value for name, value in live.items() if _json(value) != _json(first.get(name))
    }
    options |= _SETTINGS.dump_python(settings, mode="json", include=_IN_OPTIONS)
    return (
        *(id_, _json(first), settings.secret, settings.created_at),
        *(_json(settings.model_warnings), settings.policy.model_dump_json()),
        *(settings.policy_arms, settings.status, _json(settings.frozen_order)),
        *(definition.description, _json(options), statistics_digest()),
    )


def arm_row(id_: int, settings: Settings, arm: int) -> Row:
    name, by_name = settings.arm_names[arm], settings.definition.arm_features or {}
    features = _json(by_name[name]) if name in by_name else None
    return id_, arm, name, arm not in settings.retired, features


def read_settings(row: Row, arm_rows: list[Row]) -> Settings:
    _, first, secret, created_at, warnings, policy, policy_arms, *rest = row
    status, order, description, options, _ = rest
    first, options = orjson.loads(first), orjson.loads(options)
    features = {name: orjson.loads(known) for _, _, name, _, known in arm_rows if known}
    live = {
        **first,
        **{name: value for name, value in options.items() if name in Definition.model_fields},
        "arms": [name for _, _, name, _, _ in sorted(arm_rows, key=itemgetter(1))],
        "arm_features": features or None,
        "policy": orjson.loads(policy),
        "description": description,
    }
    return _SETTINGS.validate_python(
        {
            **{name: options[name] for name in _IN_OPTIONS & options.keys()},
            "definition": Definition.model_validate(live),
            "created_as": first,
            "secret": secret,
            "created_at": created_at,
            "model_warnings": orjson.loads(warnings),
            "policy_arms": policy_arms,
            "status": status,
            "retired": {arm for _, arm, _, active, _ in arm_rows if not active},
            "frozen_order": orjson.loads(order),
        }
    )


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
