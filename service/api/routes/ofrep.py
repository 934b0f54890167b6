"""The OpenFeature Remote Evaluation Protocol: a flag is an experiment, and its value an arm."""

import asyncio
from hashlib import blake2b
from typing import Any

import orjson
import structlog
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from service.api.access import Permission, needs
from service.api.problems import documented
from service.api.public import PublicDecide
from service.api.responses.ofrep import (
    ErrorCode,
    EvaluationFailure,
    Flag,
    FlagFailure,
    Flags,
    PausedFlag,
)
from service.api.routes.route import Handler, Route
from service.api.routes.shared import KEYED, json_response, key_of, principal_of, store_of, submit
from service.experiments.commands.deciding import Decide
from service.experiments.refusals import Cause, Refusal
from service.experiments.schemas.faults import cause_of
from service.experiments.schemas.requests import DecisionRequest
from service.store import listing

_FLAGS_AT_A_TIME = 100
_METADATA = ("round", "holdout", "enrolled", "reason")  # The protocol allows no nulls there.
_REASONS = {None: "SPLIT", "override": "TARGETING_MATCH"}
# Providers read only the status of the other refusals, which stay problem details.
_REWORDED = (
    *(Cause.EXPERIMENT_NOT_FOUND, Cause.NOT_JSON),
    *(Cause.INVALID_REQUEST, Cause.TOO_MANY_EXCLUDED),
)


class Evaluation(BaseModel):
    """Unknown fields pass, since later versions of the protocol may add some."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"context": {"targetingKey": "u1", "plan": "pro"}}]}
    )
    context: dict[str, Any] | None = Field(
        default=None, description="`targetingKey` is the subject, and the rest are features."
    )


class _BadContext(Refusal):
    def __init__(self, code: ErrorCode, detail: str) -> None:
        super().__init__(Cause.INVALID_REQUEST, detail)
        self.code = code


class _OfrepRoute(Route):
    """Words a refusal as the protocol does."""

    def get_route_handler(self) -> Handler:
        general = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await general(request)
            except Refusal as refusal:
                if refusal.cause not in _REWORDED:
                    raise
                status = 404 if refusal.cause == Cause.EXPERIMENT_NOT_FOUND else 400
                return json_response(request.path_params | _failure(refusal), status)

        return handle


router = APIRouter(
    prefix="/ofrep/v1/evaluate/flags",
    tags=["OpenFeature"],
    responses=documented(401, 403, 408, 413, 429, 503),
    route_class=_OfrepRoute,
)


@router.post(
    "/{key}",
    response_model=Flag | PausedFlag,
    responses={400: {"model": FlagFailure}, 404: {"model": FlagFailure}},
    openapi_extra=KEYED,
)
@needs(Permission.VISIT)
async def evaluate_flag(request: Request, body: Evaluation) -> Response:
    """Makes a decision. Its id, for rewards, is `metadata.decision_id`."""
    return json_response(await _evaluate(request, key_of(request), _decision_request(body)))


@router.post(
    "",
    response_model=Flags,
    responses={304: {"description": "As `If-None-Match` says."}, 400: {"model": EvaluationFailure}},
)
@needs(Permission.VISIT)
async def evaluate_flags(request: Request, body: Evaluation) -> Response:
    """Makes a decision in each experiment that has `bulk_evaluation`, if the key reaches it."""
    wanted = _decision_request(body)

    async def evaluate(key: str) -> dict[str, Any] | Refusal:
        try:
            # The web provider first shows the arm that it has stored, so that arm must stand.
            return await _evaluate(request, key, wanted, renew=False)
        except Refusal as refusal:
            return refusal
        except Exception:  # One damaged experiment must not take the other flags with it.
            structlog.get_logger().exception("evaluation failed", experiment=key)
            return Refusal(Cause.INTERNAL, "The server's log has the cause.")

    keys = await store_of(request).read(listing.bulk_evaluation_keys, principal_of(request))
    flags = []
    for start in range(0, len(keys), _FLAGS_AT_A_TIME):
        some = keys[start : start + _FLAGS_AT_A_TIME]
        for key, flag in zip(some, await asyncio.gather(*map(evaluate, some)), strict=True):
            if not isinstance(flag, Refusal):
                flags.append(flag)
            elif flag.cause in (Cause.OVERLOADED, Cause.DATABASE_UNAVAILABLE):
                raise flag  # A provider then keeps the arms that it has.
            elif flag.cause != Cause.EXPERIMENT_NOT_FOUND:
                flags.append({"key": key, **_failure(flag)})
    answer = orjson.dumps({"flags": flags})
    tag = f'"{blake2b(answer, digest_size=16).hexdigest()}"'
    unchanged = tag in request.headers.get("if-none-match", "")
    response = Response(status_code=304) if unchanged else json_response(answer)
    response.headers["ETag"] = tag
    return response


def _decision_request(body: Evaluation) -> DecisionRequest:
    features = dict(body.context or {})
    subject = features.pop("targetingKey", None)
    if subject in (None, ""):
        raise _BadContext("TARGETING_KEY_MISSING", "Name the visitor in context.targetingKey.")
    try:
        return DecisionRequest(subject=subject, context=features or None)
    except ValidationError as error:
        first = error.errors()[0]
        field = "targetingKey" if first["loc"][0] == "subject" else "context"
        raise _BadContext("INVALID_CONTEXT", f"{field}: {cause_of(first)}") from None


async def _evaluate(
    request: Request, key: str, wanted: DecisionRequest, *, renew: bool = True
) -> dict[str, Any]:
    command = PublicDecide if principal_of(request).is_public else Decide
    try:
        decision = orjson.loads(bytes(await submit(request, command(wanted, renew), key)))
    except Refusal as refusal:
        if refusal.cause != Cause.PAUSED:
            raise
        return {"key": key, "reason": "DISABLED", "variant": "default"}
    metadata = {"decision_id": decision["id"]} | {
        name: decision[name] for name in _METADATA if decision[name] is not None
    }
    return {
        "key": key,
        "reason": _REASONS.get(decision["reason"], "STATIC"),
        "value": _value(decision["arms"], decision["payloads"]),
        "variant": decision["arms"][0],
        "metadata": metadata,
    }


def _value(arms: list[str], payloads: list[Any] | None) -> Any:
    if len(arms) > 1:
        return {"arms": arms} if payloads is None else {"arms": arms, "payloads": payloads}
    return arms[0] if payloads is None or payloads[0] is None else payloads[0]


def _failure(refusal: Refusal) -> dict[str, str]:
    code: ErrorCode = "GENERAL"
    if isinstance(refusal, _BadContext):
        code = refusal.code
    elif refusal.cause == Cause.EXPERIMENT_NOT_FOUND:
        code = "FLAG_NOT_FOUND"
    elif refusal.cause in (Cause.INVALID_REQUEST, Cause.NOT_JSON):
        about_context = any(pointer.startswith("#/context") for pointer, _ in refusal.faults)
        code = "INVALID_CONTEXT" if about_context else "PARSE_ERROR"
    return {"errorCode": code, "errorDetails": refusal.detail}
