"""Sell from one stock and take turns at one lock, while the program that started this one takes the leader away.

The arguments are the group's sentinel addresses and its plain ones, each joined by commas. One client asks the former,
and each of the latter has a client that knows nothing else. Prints "working" once all have made progress, and again
after each line of input, which may name an address that is out of action.
"""

import itertools
import sys
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from redis import Redis, exceptions
from redis.sentinel import Sentinel

# redis-py types each reply as "a value or an awaitable", which no check below could use.
Client = Any

NAME = "main"
# When a sale is sold out the next begins, so that one is under way at every fault.
UNITS = 10
LEASE_SECONDS = 4
PAUSE_SECONDS = 0.03
PATIENCE_SECONDS = 60


class Hold(NamedTuple):
    """The times between which a holder was entitled to the lock."""

    start: float
    end: float
    token: int


@dataclass
class Shop:
    sale: int = 0
    buyers: defaultdict[int, set[bytes]] = field(default_factory=lambda: defaultdict(set))
    holds: list[Hold] = field(default_factory=list)
    # For each client, when its last purchase and its last turn at the lock began.
    bought: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    locked: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    closed: threading.Event = field(default_factory=threading.Event)


def insist(request: Callable[[], Any]) -> Any:  # noqa: ANN401
    """As in any application, a request that fails is repeated, so each must be safe to repeat."""
    deadline = time.monotonic() + PATIENCE_SECONDS * 2
    while True:
        try:
            return request()
        except exceptions.RedisError:
            if time.monotonic() > deadline:
                raise
            time.sleep(PAUSE_SECONDS)


def buy(shop: Shop, client: Client) -> bool:
    sale, buyer = shop.sale, uuid.uuid4().hex.encode()
    stock, buyers = f"py:stock:{sale}", f"py:buyers:{sale}"

    def purchase(transaction: Client) -> bool:
        # The stock is read first. Whoever sees it gone then also sees who bought it.
        left = int(transaction.get(stock) or UNITS)
        if transaction.sismember(buyers, buyer):
            return True
        if left > 0:
            transaction.multi()
            transaction.set(stock, left - 1).sadd(buyers, buyer)
        return left > 0

    if insist(lambda: client.transaction(purchase, stock, value_from_callable=True)):
        shop.buyers[sale].add(buyer)
        return True
    shop.sale = max(shop.sale, sale + 1)
    return False


def take_turn(shop: Shop, client: Client) -> bool:
    owner, asked = uuid.uuid4().hex, time.monotonic()
    token = insist(lambda: client.execute_command("LOCK.ACQUIRE", "py:lock", owner, LEASE_SECONDS * 1000, "WAIT", 500))
    if token is None:
        return False
    granted = time.monotonic()
    time.sleep(PAUSE_SECONDS / 3)
    hold = Hold(granted, min(time.monotonic(), asked + LEASE_SECONDS), token)
    insist(lambda: client.execute_command("LOCK.RELEASE", "py:lock", owner))
    # A reply that comes after the lease has ended entitles to nothing.
    if hold.start < hold.end:
        shop.holds.append(hold)
    return hold.start < hold.end


def work(shop: Shop, name: str, client: Client) -> None:
    while not shop.closed.wait(PAUSE_SECONDS):
        began = time.monotonic()
        if buy(shop, client):
            shop.bought[name] = began
        if take_turn(shop, client):
            shop.locked[name] = began


def await_progress(shop: Shop, names: set[str]) -> None:
    since = time.monotonic()
    while stuck := [name for name in names if min(shop.bought[name], shop.locked[name]) < since]:
        assert time.monotonic() < since + PATIENCE_SECONDS, f"no progress through {stuck}"
        time.sleep(PAUSE_SECONDS)
    print("working", flush=True)


def check(shop: Shop, client: Client) -> None:
    while shop.sale <= max(shop.buyers):
        buy(shop, client)
    for sale in range(shop.sale):
        assert len(shop.buyers[sale]) == UNITS, f"sale {sale} sold {len(shop.buyers[sale])}"
        assert client.get(f"py:stock:{sale}") == b"0"
        assert client.smembers(f"py:buyers:{sale}") == shop.buyers[sale]
    print("ok redis-py: each flash sale sold exactly its stock")
    for earlier, later in itertools.pairwise(sorted(shop.holds)):
        assert earlier.end <= later.start and earlier.token < later.token, f"{earlier}, then {later}"
    print("ok redis-py: the lock had one holder at a time, with rising tokens")


def main() -> None:
    sentinel_addresses, plain_addresses = (argument.split(",") for argument in sys.argv[1:])
    sentinel_class: Any = Sentinel
    sentinels = [(host, int(port)) for host, port in (address.split(":") for address in sentinel_addresses)]
    clients = {address: Redis.from_url(f"redis://{address}", socket_timeout=20) for address in plain_addresses}
    clients["sentinels"] = sentinel_class(sentinels, socket_timeout=20).master_for(NAME)

    shop = Shop()
    with ThreadPoolExecutor(len(clients)) as threads:
        workers = [threads.submit(work, shop, name, client) for name, client in clients.items()]
        try:
            await_progress(shop, set(clients))
            for struck in sys.stdin:
                await_progress(shop, set(clients) - {struck.strip()})
        finally:
            shop.closed.set()
            for worker in workers:
                worker.result()
    check(shop, clients["sentinels"])


if __name__ == "__main__":
    main()
