"""A small web shop that tests three checkouts. docs/shop.md walks through it.

    gunicorn --workers 2 --bind 127.0.0.1:8080 examples.shop.app:app

BANDIT_URL and BANDIT_KEY say where the service is. With SHOP_LOCAL=1 each worker decides locally.
"""

import os
import random
import uuid

from flask import Flask, Response, g, render_template_string, request
from markov_bandit_client import Client, Fallback

# The payments are made up, and the wallet's has a bug.
FAILURE_RATES = {"one-page": 0.10, "steps": 0.05, "wallet": 0.50}
PAGE = """<!doctype html>
<title>Checkout</title>
<form method="post" action="/orders">
  <input type="hidden" name="checkout" value="{{ checkout }}">
  <label>Total <input name="total" type="number" min="1" step="0.01" value="49.90"></label>
  <button>{{ button }}</button>
</form>
"""

app = Flask(__name__)
client = Client(
    os.environ.get("BANDIT_URL", "http://127.0.0.1:8000"), key=os.environ.get("BANDIT_KEY")
)
checkout = client.experiment(
    "checkout",
    fallback=Fallback(["one-page"], after=2, payloads={"one-page": {"button": "Pay"}}),
    local=os.environ.get("SHOP_LOCAL") == "1",
)


@app.before_request
def identify_visitor() -> None:
    cookie = request.cookies.get("visitor", "")
    is_valid = cookie.isprintable() and 0 < len(cookie) <= 64
    g.visitor = cookie if is_valid else uuid.uuid4().hex


@app.after_request
def remember_visitor(response: Response) -> Response:
    response.set_cookie("visitor", g.visitor, max_age=365 * 86_400, httponly=True, samesite="Lax")
    return response


@app.get("/checkout")
def show_checkout() -> str:
    agent = request.user_agent.string.lower()
    context = {"device": "phone" if "mobile" in agent else "desktop", "bot": "bot" in agent}
    decision = checkout.decide(subject=g.visitor, context=context)
    return render_template_string(PAGE, checkout=decision.arm, button=decision.payload["button"])


@app.post("/orders")
def place_order() -> tuple[str, int]:
    total, used = request.form.get("total", 0.0, type=float), request.form.get("checkout")
    if used not in FAILURE_RATES or not 0 < total < 1_000_000:
        return "That is not an order.", 400
    has_failed = random.random() < FAILURE_RATES[used]
    checkout.event(g.visitor, has_failed, name="payment_failed")
    if has_failed:
        return "Your payment failed.", 402
    order_id = uuid.uuid4().hex
    checkout.event(g.visitor, total, id=order_id)
    return f"Thank you. Your order is {order_id}.", 201
