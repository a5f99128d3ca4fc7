"""`programs`: upgrades what was installed from conda-forge."""

import click

from transcoder.embedded.catalogue import CATALOGUE


@click.group()
def programs() -> None:
    """Upgrade the programs that Transcoder installed, such as FFmpeg."""


@programs.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CATALOGUE)))
@click.option("--dry-run", is_flag=True, help="Only say what would be installed.")
def upgrade(names: tuple[str, ...], dry_run: bool) -> None:
    """Install newer builds beside the old ones: all, or those that are named.

    A running service keeps its build until it is restarted. Postgres keeps its major version.
    """
    from transcoder.cli import signals
    from transcoder.cli.logs import set_up_logs
    from transcoder.cli.runtime import Runtime
    from transcoder.embedded import upgrades

    async def run(lifecycle: signals.Lifecycle) -> None:
        runtime = Runtime(None)
        set_up_logs(runtime.settings)
        offers = await upgrades.find_offers(runtime.programs, names)
        for offer in offers:
            old = f"{offer.title} {offer.installed}"
            if not (offer.newer or offer.has_newer_libraries):
                click.echo(f"{old} is up to date.")
            elif dry_run:
                click.echo(f"{old} can be upgraded to {offer.newer or 'newer libraries'}.")
            else:
                await upgrades.upgrade(runtime.programs, offer)
                click.echo(
                    f"Upgraded {old} to {offer.newer or 'newer libraries'}. Restart the service to"
                    " use it, and then run `transcoder programs prune`."
                )
        if not offers:
            click.echo(f"There is nothing to upgrade in {runtime.programs.prefixes}.")

    signals.run(run)


@programs.command()
def prune() -> None:
    """Remove the builds that an upgrade has replaced, unless they are in use."""
    import anyio

    from transcoder.cli.runtime import Runtime
    from transcoder.embedded import upgrades

    installed = Runtime(None).programs
    anyio.run(installed.ensure, *installed.overrides)  # One that a setting names is in use.
    outcomes = list(upgrades.prune(installed))
    for build, is_removed in outcomes:
        click.echo(f"Removed {build.prefix}." if is_removed else f"{build.prefix} is in use.")
    if not outcomes:
        click.echo("There is no old build.")
