import anyio

from transcoder.concurrency.recent import Recent


class Table:
    def __init__(self):
        self.rows, self.reads, self.gate = {"a": 1, "b": 1}, [], None

    async def read(self, keys):
        self.reads.append(set(keys))
        found, gate = dict(self.rows), self.gate
        if gate:
            await gate.wait()
        return found


async def test_one_read_renews_every_key_in_use():
    table = Table()
    recent = Recent(table.read, max_age=3600)
    assert [await recent.get(key) for key in "abab"] == [1] * 4
    table.rows = {"a": 2}

    recent.expire()

    assert [await recent.get(key) for key in "ab"] == [2, None]
    assert table.reads == [{"a"}, {"b"}, {"a", "b"}]


async def test_a_read_that_began_before_a_change_is_not_kept():
    table = Table()
    recent, table.gate = Recent(table.read, max_age=3600), anyio.Event()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(recent.get, "a")
        await anyio.wait_all_tasks_blocked()
        table.rows["a"] = 2
        recent.expire()
        table.gate.set()

    assert await recent.get("a") == 2
