"""What a plug-in raises ends its own task, and no other."""

import asyncio
import sys

import anyio
import pytest
from msgspec import Struct

from transcoder.plugin import job_type


async def start(function):
    return await job_type("sample", Struct, takes_input=False)(function).run(None, None)


async def test_awaiting_something_cancelled_is_an_ordinary_error():
    async def function(context):
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    with pytest.raises(RuntimeError, match="was cancelled"):
        await start(function)


async def test_exiting_is_an_ordinary_error():
    async def function(context):
        sys.exit(2)

    with pytest.raises(RuntimeError, match="end the process"):
        await start(function)


async def test_the_queues_own_cancel_passes_through():
    async def function(context):
        scope.cancel()
        await asyncio.sleep(600)

    with anyio.CancelScope() as scope:
        await start(function)

    assert scope.cancelled_caught
