"""`jobs link`, which makes a link, and `links`, which lists and revokes them."""

from typing import TYPE_CHECKING, Any
from uuid import UUID

import click

from transcoder.cli import flags
from transcoder.cli.commands.jobs import jobs, one_job
from transcoder.cli.flags import flag
from transcoder.cli.printing import print_json, print_table
from transcoder.cli.remote import with_client
from transcoder.cli.units import DURATION

if TYPE_CHECKING:
    from transcoder.client import Client, Link

_URLS = {"base": "base_url", "playback": "playback_url", "embed": "embed_url", "zip": "zip_url"}


@jobs.command()
@one_job
@flag("--link-seconds", type=click.IntRange(1), help="How long it works.  [default: 3600]")
@flag("--lasting", is_flag=True, help="It works until it is revoked.")
@flag("--outputs", metavar="NAMES", help="Open only these outputs, with commas between.")
@flag("--viewer", help="Your id for whoever gets it, by which you can revoke it.")
@flag("--link-start", "start", type=flags.WithUnits(DURATION, float), help="Play from here.")
@flag("--link-end", "end", type=flags.WithUnits(DURATION, float), help="Play up to here.")
@flag("--max-resolution", type=int, help="Open no larger video or image, such as 720.")
@flag("--print", "shown", type=click.Choice([*_URLS]), default="base", help="Which URL to print.")
@flags.as_json
@with_client
def link(
    client: "Client",
    job_id: UUID,
    link_seconds: int | None,
    outputs: str | None,
    shown: str,
    as_json: bool,
    **fields: Any,
) -> None:
    """Make a link, under which the job's files need no key, and print its URL."""
    names = None if outputs is None else [name.strip() for name in outputs.split(",")]
    made = client.link(job_id, ttl_seconds=link_seconds, outputs=names, **fields)
    if as_json:
        return print_json(made)
    if (url := getattr(made, _URLS[shown])) is None:
        client.revoke_link(job_id, made)
        cause = "it is restricted" if shown == "zip" else "it opens no stream"
        raise click.ClickException(f"Such a link has no {shown} URL, since {cause}.")
    return click.echo(url)


@click.group()
def links() -> None:
    """List and revoke the links that `jobs link` makes."""


@links.command("list")
@one_job
@flag("--viewer", help="Only this viewer's.")
@flags.as_json
@with_client
def list_links(client: "Client", job_id: UUID, viewer: str | None, as_json: bool) -> None:
    """List a job's links that still work, newest first."""
    found = list(client.links(job_id, viewer=viewer))
    if as_json:
        return print_json(found)
    return print_table(
        ["ID", "VIEWER", "OPENS", "EXPIRES", "PAGE"],
        [[each.id, each.viewer, _opens(each), each.expires_at, each.embed_url] for each in found],
    )


@links.command()
@click.argument("ids", metavar="[JOB_ID LINK_ID...]", type=click.UUID, nargs=-1)
@flag("--viewer", help="Revoke every link that this account made for the viewer, of any job.")
@flags.as_json
@with_client
def revoke(client: "Client", ids: tuple[UUID, ...], viewer: str | None, as_json: bool) -> None:
    """End some of a job's links, or all of a viewer's."""
    if viewer is not None and not ids:
        count = client.revoke_viewer(viewer)
    elif viewer is None and len(ids) > 1:
        count = len({client.revoke_link(ids[0], link_id).id for link_id in ids[1:]})
    else:
        raise click.UsageError("Give either a job's id and links' ids, or --viewer.")
    return print_json({"revoked": count}) if as_json else click.echo(f"Revoked {count}.")


def _opens(link: "Link") -> str:
    parts = [",".join(link.outputs or ["all"])]
    parts += [f"to {link.max_resolution}p"] if link.max_resolution else []
    parts += [f"from {link.start:g} s"] if link.start else []
    parts += [f"until {link.end:g} s"] if link.end else []
    return " ".join(parts)
