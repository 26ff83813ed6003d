"""A queue of JSON jobs in one list, with and without `list-compress-depth`."""

import json
import random
from functools import cache, partial

from client import PIPELINE, connect
from limits import started
from measure import Bench, medians
from scenarios import Scenario
from servers import Program

JOB_COUNT = 100_000
FIGURES = (("used", "MB of `used_memory`"), ("resident", "resident MB"), ("cpu", "CPU µs for a push and a pop"))


@cache
def jobs() -> list[str]:
    """Shaped like Sidekiq's."""
    chance = random.Random(1)

    def job(time: float) -> str:
        kind = chance.choice(["WelcomeMailJob", "InvoiceJob", "ThumbnailJob"])
        order = {
            "user_id": chance.randrange(10**6),
            "locale": "en",
            "template": "order_confirmation",
            "url": f"https://shop.example/orders/{chance.randrange(10**7)}",
        }
        head = {"retry": True, "queue": "default", "class": kind, "args": [order]}
        return json.dumps(head | {"jid": f"{chance.getrandbits(96):024x}", "created_at": time, "enqueued_at": time})

    return [job(1.8e9 + number * 0.013) for number in range(JOB_COUNT)]


def one_run(bench: Bench, program: Program, depth: int) -> tuple[float, float, float]:
    """The `FIGURES`, with the sizes taken while the queue is full."""
    pushes, pops = [("LPUSH", "queue", job) for job in jobs()], [("RPOP", "queue")] * JOB_COUNT
    with started(bench, program, f"--list-compress-depth {depth}") as server, connect(server) as client:
        used, resident, cpu_ns = server.used_bytes(), server.resident_bytes(), server.cpu_ns()
        client.run(pushes)
        used, resident = server.used_bytes() - used, server.resident_bytes() - resident
        client.run(pops)
        return used / 1e6, resident / 1e6, (server.cpu_ns() - cpu_ns) / JOB_COUNT / 1000


@cache
def figures(bench: Bench, program: Program, depth: int) -> list[float]:
    return medians(one_run(bench, program, depth) for _ in range(bench.runs))


def figure(depth: int, index: int, bench: Bench, program: Program) -> float:
    return figures(bench, program, depth)[index]


JOBS_CAPTION = (
    f"A queue of {JOB_COUNT:,} JSON jobs of about 280 bytes, filled by `LPUSH` and emptied by `RPOP` "
    f"at pipeline {PIPELINE}. Medians."
)
JOBS = tuple(
    Scenario(f"jobs-{name}-{depth}", f"{title}, `list-compress-depth {depth}`", partial(figure, depth, index))
    for depth in (0, 1)
    for index, (name, title) in enumerate(FIGURES)
)
