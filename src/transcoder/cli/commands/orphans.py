"""`orphans`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from transcoder.cli import flags
from transcoder.cli.database import with_database
from transcoder.cli.printing import print_json, print_table
from transcoder.domain.sizes import size_text

if TYPE_CHECKING:
    from transcoder.postgres.database import Database


@click.command()
# No variable sets this flag: one left in a .env file would turn every listing into a removal.
@click.option("--remove", is_flag=True, help="Remove the files after listing them.")
@flags.as_json
@flags.data_dir
def orphans(remove: bool, as_json: bool, data_dir: Path | None) -> None:
    """List the stored files that the database does not know, and with --remove delete them.

    After a restore they are the sources and results of newer jobs. Nothing else removes them.
    """
    with_database(data_dir, partial(_run, data_dir, remove, as_json))


async def _run(data_dir: Path | None, remove: bool, as_json: bool, db: "Database") -> None:
    from contextlib import aclosing

    from transcoder.app.retention.orphans import find_orphans
    from transcoder.cli.runtime import Runtime
    from transcoder.domain.errors import SetupError, Unavailable
    from transcoder.storage.backends import is_api_storage, open_storage
    from transcoder.storage.verified import VerifiedStorage

    runtime = Runtime(data_dir)
    if remove and is_api_storage(runtime.storage_url):
        raise SetupError("The API's address cannot remove files: run this with `serve`'s settings.")
    storage = VerifiedStorage(
        open_storage(runtime.storage_url, api_key=runtime.settings.api_key), db
    )
    try:
        async with aclosing(storage):
            files = [file async for file in find_orphans(db, storage)]
            total = sum(file.bytes for file in files)
            if not as_json and files:
                print_table(["SIZE", "KEY"], [[size_text(file.bytes), file.key] for file in files])
            if remove:
                await storage.delete([file.key for file in files])
    except Unavailable as error:
        raise SetupError(str(error)) from None
    if as_json:
        print_json({"files": files, "totalBytes": total, "removed": remove})
    elif not files:
        click.echo("The database knows every stored file.", err=True)
    else:
        outcome = "Removed." if remove else "Kept: add --remove to delete them."
        click.echo(f"Unknown files: {len(files):,} ({size_text(total)}). {outcome}", err=True)
