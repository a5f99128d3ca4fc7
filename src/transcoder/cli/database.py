"""Opens the database for a one-off command."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from transcoder.postgres.database import Database

T = TypeVar("T")


def with_database(
    data_dir: Path | None, use: Callable[["Database"], Awaitable[T]], *, any_schema: bool = False
) -> T:
    """Unless `any_schema`, the database is migrated first, so that a key can precede `serve`."""
    from transcoder.cli import signals
    from transcoder.cli.logs import set_up_logs
    from transcoder.cli.runtime import Runtime
    from transcoder.domain.errors import Refused, SetupError
    from transcoder.postgres.migrate import migrate

    results: list[T] = []

    async def run(lifecycle: signals.Lifecycle) -> None:
        runtime = Runtime(data_dir)
        set_up_logs(runtime.settings)
        async with runtime.database() as db:
            if not any_schema:
                await migrate(db)
            try:
                results.append(await use(db))
            except Refused as refusal:
                raise SetupError(refusal.reason) from None

    signals.run(run)
    if not results:
        raise click.Abort
    return results[0]
