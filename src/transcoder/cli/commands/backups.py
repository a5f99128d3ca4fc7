"""`backup` and `restore`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from transcoder.cli import flags
from transcoder.cli.printing import print_json, print_table
from transcoder.domain.errors import SetupError
from transcoder.domain.sizes import size_text

if TYPE_CHECKING:
    from transcoder.app.backups.report import Problem, Progress, Report
    from transcoder.cli.runtime import Runtime
    from transcoder.storage.base import Storage

T = TypeVar("T")

_HOLD_LEASES = 4  # A minute by default.
_INCOMPLETE = 3  # The exit status when the work is done, and storage had lost files.

_directory = click.argument(
    "directory", metavar="DIR", type=click.Path(path_type=Path, file_okay=False)
)


# No variable sets the flags of these two: one left in a .env file would apply to every run.
@click.command()
@_directory
@click.option("--check", is_flag=True, help="Take none: read all of the one in DIR, and check it.")
@click.option(
    "--repair", is_flag=True, help="Also check what DIR has, and replace what is damaged."
)
@flags.as_json
@flags.data_dir
def backup(
    directory: Path, check: bool, repair: bool, as_json: bool, data_dir: Path | None
) -> None:
    """Back up the database and the stored files to DIR, whether or not the service runs.

    Run again, it copies only what is new, and removes what has been deleted. The exit status is 3
    if the backup was made, and storage has lost or damaged some files.
    """
    if check and repair:
        raise click.UsageError("--check changes nothing, so it cannot go with --repair.")
    if check:
        report = _run(data_dir, directory, "checked", _check)
        advice = "Run `transcoder backup --repair` to copy the damaged files again."
        _finish(report, as_json, "Checked", advice if report.damaged_files else None)
    else:
        report = _run(data_dir, directory, "backed up", partial(_back_up, repair))
        _finish(report, as_json, "Backed up")


@click.command()
@_directory
@click.option(
    "--reuse-storage",
    is_flag=True,
    help="Keep the files in the backed-up installation's own storage, and add those it lacks.",
)
@click.option("--skip-damaged", is_flag=True, help="Go on without the backup's damaged files.")
@flags.as_json
@flags.data_dir
def restore(
    directory: Path, reuse_storage: bool, skip_damaged: bool, as_json: bool, data_dir: Path | None
) -> None:
    """Restore the backup in DIR to an installation that holds no data.

    It takes `serve`'s settings for the database and the storage. If it is interrupted, run it
    again. The exit status is 3 if it was restored without some files.
    """
    work = partial(_restore, reuse_storage, skip_damaged)
    report, is_restored = _run(data_dir, directory, "restored", work)
    advice = "Nothing can be served yet: use another backup, or run this with --skip-damaged."
    _finish(report, as_json, "Restored", None if is_restored else advice)


async def _back_up(repair: bool, runtime: "Runtime", path: Path, progress: "Progress") -> "Report":
    from transcoder.app.backups.create import create_backup
    from transcoder.cli.environment import load
    from transcoder.domain.policy import Policy
    from transcoder.postgres.database import connect

    lease = _HOLD_LEASES * load(Policy).lease_seconds
    is_private = not runtime.settings.database_url
    if is_private and not runtime.data.is_owned() and not runtime.data.cluster.exists():
        raise SetupError(f"{runtime.data.path} holds no installation: check --data-dir.")
    async with (
        _storage(runtime, path) as storage,
        runtime.database(),
        connect(runtime.database_url, size=2, query_seconds=None) as db,
    ):
        return await create_backup(db, storage, path, progress, lease=lease, repair=repair)


async def _check(runtime: "Runtime", path: Path, progress: "Progress") -> "Report":
    from transcoder.app.backups.restore import check_backup, open_backup

    async with open_backup(path) as found:
        return await check_backup(found, progress)


async def _restore(
    reuse_storage: bool, skip_damaged: bool, runtime: "Runtime", path: Path, progress: "Progress"
) -> tuple["Report", bool]:
    import anyio

    from transcoder.app.backups.restore import open_backup, restore_backup
    from transcoder.storage.backends import storage_directory

    if runtime.data.is_owned():
        raise SetupError(
            f"A service is running on {runtime.data.path}, and a restore overwrites none:"
            " give a new --data-dir."
        )
    if runtime.data.path.is_relative_to(path):
        raise SetupError(f"The data directory is inside the backup: give one outside {path}.")
    async with AsyncExitStack() as stack:
        found = await stack.enter_async_context(open_backup(path))
        storage = await stack.enter_async_context(_storage(runtime, path))
        if runtime.settings.database_url and runtime.has_private_servers:
            stack.enter_context(runtime.data.own())  # Which makes it private, as `serve` would.
        db = await stack.enter_async_context(runtime.database())
        if root := storage_directory(runtime.storage_url):
            await anyio.Path(root).mkdir(0o770, parents=True, exist_ok=True)
        return await restore_backup(
            found, db, storage, progress, reuse_storage=reuse_storage, skip_damaged=skip_damaged
        )


@asynccontextmanager
async def _storage(runtime: "Runtime", path: Path) -> AsyncIterator["Storage"]:
    from transcoder.storage.backends import is_api_storage, open_storage, storage_directory

    if is_api_storage(runtime.storage_url):
        raise SetupError("The storage is the API's address: run this with `serve`'s settings.")
    for used in filter(None, (storage_directory(runtime.storage_url), runtime.data.scratch)):
        if path.is_relative_to(used.resolve()) or used.resolve().is_relative_to(path):
            raise SetupError(f"The backup and {used} cannot lie one inside the other.")
    async with aclosing(open_storage(runtime.storage_url)) as storage:
        yield storage


def _run(
    data_dir: Path | None,
    directory: Path,
    verb: str,
    work: Callable[["Runtime", Path, "Progress"], Awaitable[T]],
) -> T:
    from asyncpg import PostgresError

    from transcoder.cli import signals
    from transcoder.cli.logs import set_up_logs
    from transcoder.cli.progress_bars import Bar, bars
    from transcoder.cli.runtime import Runtime

    path, results = directory.expanduser().resolve(), list[T]()

    async def run(lifecycle: signals.Lifecycle) -> None:
        runtime = Runtime(data_dir)
        set_up_logs(runtime.settings)
        try:
            with bars() as shown:
                results.append(await work(runtime, path, Bar(shown, path.name).transfer(verb)))
        except PostgresError as error:
            raise SetupError(f"Postgres refused the work: {error}") from None
        except OSError as error:
            raise SetupError(f"{error.filename} cannot be used ({error.strerror}).") from None

    signals.run(run)
    if not results:
        raise click.Abort
    return results[0]


def _finish(report: "Report", as_json: bool, verb: str, failure: str | None = None) -> None:
    if as_json:
        print_json(report)
    elif report.problems:
        rows = sorted([each.key, _describe(each)] for each in report.problems)
        print_table(["KEY", "PROBLEM"], rows)
    if report.problem_count:
        unlisted = report.problem_count - len(report.problems)
        more = f", of which {unlisted:,} are not listed" if unlisted else ""
        click.echo(f"Files with a problem: {report.problem_count:,}{more}.", err=True)
    if failure:
        raise click.ClickException(failure)
    if not as_json:
        click.echo(f"{verb} {_summary(report)}", err=True)
    if report.problem_count:
        raise click.exceptions.Exit(_INCOMPLETE)


def _describe(problem: "Problem") -> str:
    text = problem.fault.replace("_", " ")
    if problem.is_in_backup:
        text += ", and the backup has a copy"
    return text + "".join(f"; job {job_id}" for job_id in problem.job_ids)


def _summary(report: "Report") -> str:
    parts = [
        f"the state of {report.taken_at.astimezone():%Y-%m-%d %H:%M:%S}.",
        f"Jobs: {report.jobs:,}.",
        f"Files: {report.files:,} ({size_text(report.bytes)}).",
    ]
    if report.copied_files:
        parts.append(f"Copied: {report.copied_files:,} ({size_text(report.copied_bytes)}).")
    if report.removed_files:
        parts.append(f"Removed: {report.removed_files:,}.")
    return " ".join(parts)
