"""The lines that docs/recipes.md opens with, and as much around them as it takes to run them."""

import sys

from redis import Redis
from ruddle import Ruddle


class Database:
    sold = False

    def product(self, id: int) -> dict[str, int] | None:
        return {"id": id, "price": 10}

    def sell(self, id: int, token: int) -> None:
        self.sold = id > 0 and token > 0


client, db, id, user = Redis.from_url(f"redis://{sys.argv[1]}"), Database(), 1, "ann"

ruddle = Ruddle(client)  # redis-py; ruddle.asyncio has the same


@ruddle.cached("product:{id}")
def product(id: int) -> dict[str, int] | None:
    return db.product(id)


with ruddle.lock(f"stock:{id}") as token:
    db.sell(id, token)
order = ruddle.next_id("order")
allowed = ruddle.rate_limit(f"buyer:{user}", count=5, seconds=60)

print((product(id) or {})["price"], "sold" if db.sold and order > 0 and allowed else "unsold")
