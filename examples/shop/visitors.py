"""Made-up visitors for the shop, who load its checkout and perhaps order."""

import itertools
import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import httpx

ORDER_RATES = {"one-page": 0.30, "steps": 0.42, "wallet": 0.45}
MEAN_ORDER = 50
VISITORS_AT_ONCE = 4

_shop = httpx.Client(base_url=os.environ.get("SHOP_URL", "http://127.0.0.1:8080"), timeout=60)
_numbers = itertools.count()


def visit(name: str) -> str:
    """Returns the checkout that this visitor was shown."""
    chance = Random(name)
    headers = {"Cookie": f"visitor={name}", "User-Agent": chance.choice(["Mobile", "Desktop"])}
    page = _shop.get("/checkout", headers=headers).raise_for_status().text
    shown: str = re.findall(r'name="checkout" value="(.*?)"', page)[0]
    if chance.random() < ORDER_RATES[shown]:
        total = round(MEAN_ORDER * chance.lognormvariate(-0.125, 0.5), 2)
        answer = _shop.post("/orders", headers=headers, data={"checkout": shown, "total": total})
        if answer.status_code != httpx.codes.PAYMENT_REQUIRED:
            answer.raise_for_status()
    return shown


def new_visitors(count: int) -> Counter[str]:
    """Returns how many of them were shown each checkout."""
    names = [f"visitor-{next(_numbers)}" for _ in range(count)]
    with ThreadPoolExecutor(VISITORS_AT_ONCE) as pool:
        return Counter(pool.map(visit, names))
