"""The demo's A/B test: made-up shoppers, and three checkouts of which one does harm."""

import random
import uuid
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from service.lab.demo_traffic import Json, Traffic


class _Checkout(NamedTuple):
    orders: dict[str, float]  # The chance of one, by device.
    refunds: float  # The share of orders.


# “express” sells most, but only because people order by mistake.
_CHECKOUTS = {
    "one-page": _Checkout({"phone": 0.20, "desktop": 0.32}, 0.25),
    "steps": _Checkout({"phone": 0.30, "desktop": 0.32}, 0.14),
    "express": _Checkout({"phone": 0.31, "desktop": 0.35}, 0.42),
}
_ADDED_CHECKOUT = _Checkout({"phone": 0.22, "desktop": 0.30}, 0.25)


class Shop(Traffic):
    about = "an A/B test: a guardrail retires one arm, and another wins"
    pace = 5
    definition: ClassVar[Json] = {
        "key": "checkout",
        "description": "Which checkout earns most, without more refunds? The shoppers are made up.",
        "arms": list(_CHECKOUTS),
        "model": {"family": "amount"},
        "policy": {"name": "fixed"},
        "unit": "subject",
        "reward_window": {"seconds": 2, "value": 0},
        "segments": ["device", "country"],
        "metrics": {
            "ordered": {"family": "bernoulli", "goal": "maximize", "from": "reward"},
            "refunded": {"family": "bernoulli", "goal": "minimize", "guardrail": 0.25},
        },
    }

    def _play(self, count: int) -> None:
        visitors = [_visitor() for _ in range(count)]
        visits = zip(visitors, self._decide({"requests": visitors}), strict=True)
        self._post("events", {"events": [event for visit in visits for event in _shop(*visit)]})


def _visitor() -> Json:
    device = "phone" if random.random() < 0.6 else "desktop"
    country = random.choice(["DE", "FR", "NO"])
    return {"subject": uuid.uuid4().hex, "context": {"device": device, "country": country}}


def _shop(visitor: Json, decision: Json) -> Iterator[Json]:
    checkout, subject = _CHECKOUTS.get(decision["arms"][0], _ADDED_CHECKOUT), visitor["subject"]
    if random.random() < checkout.orders[visitor["context"]["device"]]:
        value = round(random.lognormvariate(3.8, 0.35), 2)
        yield {"id": f"order-{subject}", "subject": subject, "value": value}
        if random.random() < checkout.refunds:
            yield {"id": f"refund-{subject}", "subject": subject, "name": "refunded"}
