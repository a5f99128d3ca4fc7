"""Runs a few programs side by side."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

T = TypeVar("T")


async def gather(*calls: Callable[[], Awaitable[T]]) -> list[T]:
    """Their results in order. The first error stops the rest, and is raised as it is."""
    results: dict[int, T] = {}
    errors: list[Exception] = []

    async def run(at: int) -> None:
        try:
            results[at] = await calls[at]()
        except Exception as error:
            errors.append(error)
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for at in range(len(calls)):
            group.start_soon(run, at)
    if errors:
        raise errors[0]
    return [results[at] for at in range(len(calls))]
