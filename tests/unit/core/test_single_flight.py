import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcoder.concurrency.single_flight import SingleFlight
from transcoder.domain.errors import DatabaseUnavailable


class Reads:
    """Each read waits for the test to answer it."""

    def __init__(self):
        self._begun = asyncio.Queue()
        self._shared = SingleFlight(self._read)

    async def _read(self, keys):
        answer = asyncio.Future()
        self._begun.put_nowait((set(keys), answer))
        return await answer

    async def ask(self, *keys):
        callers = [asyncio.create_task(self._shared.get(key)) for key in keys]
        await asyncio.sleep(0)  # One turn of the loop, in which each of them starts.
        return callers

    async def next(self, *keys):
        asked, answer = await self._begun.get()
        assert asked == set(keys)
        return answer

    async def batch(self, *keys):
        """Callers that share a read, the first of them leading it, and that read's answer."""
        (first,) = await self.ask("first")
        callers = await self.ask(*keys)
        (await self.next("first")).set_result({})
        await first
        return callers, await self.next(*keys)


async def test_callers_that_arrive_during_a_read_share_the_next_one():
    callers, answer = await Reads().batch("a", "b", "a", "missing")

    answer.set_result({"a": 1, "b": 2})

    assert await asyncio.gather(*callers) == [1, 2, 1, None]


async def test_a_read_that_hangs_does_not_stop_the_next():
    reads = Reads()
    hung, later = await reads.ask("a", "a")
    first, second = await reads.next("a"), await reads.next("a")

    second.set_result({"a": "new"})

    assert await later == "new"
    first.set_result({"a": "old"})
    assert await hung == "old"


async def test_an_outage_is_raised_to_all_who_share_the_read():
    callers, answer = await Reads().batch("a", "b")
    outage = DatabaseUnavailable()

    answer.set_exception(outage)

    assert await asyncio.gather(*callers, return_exceptions=True) == [outage, outage]


async def test_a_key_that_breaks_the_read_fails_only_its_own_caller():
    reads = Reads()
    (good, bad), answer = await reads.batch("good", "bad")

    answer.set_exception(ValueError())
    (await reads.next("good")).set_result({"good": 1})
    (await reads.next("bad")).set_exception(ValueError("bad"))

    assert await good == 1
    with pytest.raises(ValueError, match="bad"):
        await bad


@given(st.lists(st.one_of(st.integers(0, 3), st.sampled_from(["write", "turn", "cancel"]))))
def test_whoever_is_cancelled_the_rest_get_answers_read_after_their_calls(steps):
    version = 0

    async def read(keys):
        found = {key: (key, version) for key in keys}
        for _ in range(3):
            await asyncio.sleep(0)
        return found

    async def ask(shared, key):
        asked_at = version
        answered, read_at = await shared.get(key)
        assert answered == key
        assert read_at >= asked_at

    async def run():
        nonlocal version
        shared, waiting = SingleFlight(read), []
        async with asyncio.TaskGroup() as group:
            for step in steps:
                if step == "write":
                    version += 1
                elif step == "cancel" and waiting:
                    waiting.pop(version % len(waiting)).cancel()
                elif isinstance(step, int):
                    waiting.append(group.create_task(ask(shared, step)))
                await asyncio.sleep(0)
        assert not any(caller.cancelled() for caller in waiting)

    asyncio.run(run())
