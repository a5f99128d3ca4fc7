"""How much work there is for workers, which an autoscaler turns into a number of them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from msgspec import Struct

from transcoder.domain.workers import Worker


class TaskCounts(Struct, frozen=True, kw_only=True):
    """One account's tasks that have the same needs."""

    account_id: UUID
    max_running: int | None
    needs: list[str]
    running: int
    due: int
    demanded: int  # Those that viewers need, and that an extra slot could start.
    on_demand: int  # Those of `demanded` that are not in the plan, and so not in `due`.


class Load(Struct, frozen=True):
    running: int
    ready: int  # One more worker could start each now.
    unmatched: int  # Due, but every worker that takes work lacks a capability for them.

    @property
    def slots_wanted(self) -> int:
        """Unmatched tasks keep one worker, and no more. It may plan their jobs again, and with
        no worker at all they would count as ready."""
        return self.running + self.ready or min(self.unmatched, 1)


def load_of(counts: Sequence[TaskCounts], workers: Sequence[Worker]) -> Load:
    """A new worker is taken to be like one that takes work, or able to run anything if none does.

    One that is still starting has found only some of its capabilities.
    """
    offers = {frozenset(worker.capabilities) for worker in workers if worker.taking_work}
    by_account: defaultdict[UUID, list[TaskCounts]] = defaultdict(list)
    for each in counts:
        by_account[each.account_id].append(each)

    running = ready = unmatched = 0
    for own in by_account.values():
        matched = [c for c in own if not offers or any(o.issuperset(c.needs) for o in offers)]
        own_running, due = sum(c.running for c in own), sum(c.due for c in matched)
        limit = math.inf if own[0].max_running is None else own[0].max_running
        in_slots = min(due, max(limit - own_running, 0))
        startable = min(
            due + sum(c.on_demand for c in matched),
            in_slots + sum(c.demanded for c in matched),
            max(2 * limit - own_running, 0),  # Viewers may take as many again as the limit.
        )
        running += own_running
        ready += int(startable)
        unmatched += sum(c.due for c in own) - due
    return Load(running, ready, unmatched)
