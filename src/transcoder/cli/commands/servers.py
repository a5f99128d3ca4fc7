"""`serve`, `worker` and `migrate`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from transcoder.cli import flags
from transcoder.cli.database import with_database
from transcoder.cli.flags import flag

_PORT = click.IntRange(0, 65535)
_SLOTS = "How many tasks run at once.  [default: the usable cores, as far as memory allows]"


@click.command()
@flag("--workers", type=click.IntRange(0, 1024), help=f"{_SLOTS} With 0, the API alone.")
@flag("--host", default="127.0.0.1", show_default=True, help="Any other address needs a key.")
@flag("--port", type=_PORT, default=8000, show_default=True, help="With 0, any free one.")
@flags.data_dir
def serve(workers: int | None, host: str, port: int, data_dir: Path | None) -> None:
    """Run the API and task slots in one process.

    Unless TRANSCODER_DATABASE_URL and TRANSCODER_REDIS_URL name your own, it starts a private
    Postgres and Redis in the data directory. Programs that the machine lacks are installed once.
    """
    with _importing():
        from transcoder.cli import signals
        from transcoder.cli.serve import run_server

    signals.run(partial(run_server, data_dir, workers, host, port))


@click.command()
@flag("--workers", type=click.IntRange(1, 1024), help=_SLOTS)
@flags.data_dir
@flag("--health-port", type=_PORT, help="Serve /healthz on this port.")
@flag("--host", default="127.0.0.1", show_default=True, help="The address for --health-port.")
def worker(workers: int | None, data_dir: Path | None, health_port: int | None, host: str) -> None:
    """Run task slots alone, on this host or another.

    With no URLs set it joins the `serve` that owns the data directory. On another host, set
    TRANSCODER_DATABASE_URL, TRANSCODER_REDIS_URL and TRANSCODER_STORAGE_URL.
    """
    with _importing():
        from transcoder.cli import signals
        from transcoder.cli.worker import run_worker

    health = None if health_port is None else (host, health_port)
    signals.run(partial(run_worker, data_dir, workers, health))


@click.command("migrate")
@flags.data_dir
def migrate_database(data_dir: Path | None) -> None:
    """Bring the database up to date. `serve` also does this as it starts."""
    from transcoder.postgres.migrate import migrate

    applied = with_database(data_dir, migrate, any_schema=True)
    click.echo(f"Applied {', '.join(applied)}." if applied else "The database is up to date.")


@contextmanager
def _importing() -> Iterator[None]:
    """Imports leave little garbage, and looking for it takes a fifth of their time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
