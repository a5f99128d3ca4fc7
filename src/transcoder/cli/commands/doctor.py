"""`doctor`."""

from pathlib import Path

import click

from transcoder.cli import flags
from transcoder.cli.printing import print_json, print_table


@click.command()
@flags.as_json
@flags.data_dir
def doctor(as_json: bool, data_dir: Path | None) -> None:
    """Say what is found, missing or unreachable, and how to mend it.

    It installs and starts nothing. The exit status is 1 if something required is broken.
    """
    import anyio

    from transcoder.cli.diagnostics.checks import run_checks

    report = anyio.run(run_checks, data_dir)
    if as_json:
        print_json(report)
    else:
        print_table(None, [[check.state, check.name, check.detail] for check in report.checks])
    if not report.ok:
        raise click.exceptions.Exit(1)
