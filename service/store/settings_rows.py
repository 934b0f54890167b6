"""Between an experiment's settings and the rows of the tables `settings` and `arms`."""

from operator import itemgetter

import orjson
from pydantic import TypeAdapter

from service.core.statistics.base import statistics_digest
from service.experiments.schemas.definition import Definition
from service.experiments.schemas.policies import PolicySpec
from service.experiments.settings import Options, Settings
from service.store.backends.bulk import Row
from service.store.rows import to_json

_POLICY: TypeAdapter[PolicySpec] = TypeAdapter(PolicySpec)


def settings_row(id_: int, settings: Settings) -> Row:
    return (
        *(id_, settings.definition.model_dump_json(), settings.secret, settings.created_at),
        *(to_json(settings.model_warnings), settings.policy.model_dump_json()),
        *(settings.policy_arms, settings.status, to_json(settings.frozen_order)),
        *(settings.description, to_json(settings.options), statistics_digest()),
    )


def arm_row(id_: int, settings: Settings, arm: int) -> Row:
    features = to_json(settings.arm_features[arm]) if arm in settings.arm_features else None
    return id_, arm, settings.arm_names[arm], arm not in settings.retired, features


def read_settings(row: Row, arm_rows: list[Row]) -> Settings:
    _, definition, secret, created_at, warnings, policy, policy_arms, *rest = row
    status, order, description, options, _ = rest
    return Settings(
        definition=Definition.model_validate_json(definition),
        secret=secret,
        created_at=created_at,
        model_warnings=orjson.loads(warnings),
        policy=_POLICY.validate_json(policy),
        policy_arms=policy_arms,
        arm_names=[name for _, _, name, _, _ in sorted(arm_rows, key=itemgetter(1))],
        description=description,
        options=Options(**orjson.loads(options)),
        status=status,
        retired={arm for _, arm, _, active, _ in arm_rows if not active},
        frozen_order=orjson.loads(order),
        arm_features={arm: orjson.loads(known) for _, arm, _, _, known in arm_rows if known},
    )
