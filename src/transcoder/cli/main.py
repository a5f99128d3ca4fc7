"""The `transcoder` command. Commands import what they need as they run, so `--help` is quick."""

import json
import os
import re
import sys
from pathlib import Path

import click

from transcoder.cli.commands import (
    accounts,
    backups,
    doctor,
    jobs,
    keys,
    links,
    orphans,
    programs,
    servers,
    submit,
    uploads,
    usage,
)
from transcoder.domain.errors import SetupError


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="transcoder", message="transcoder %(version)s")
def transcoder() -> None:
    """A self-hosted video service: any file in, a checked, playable result out.

    \b
    Start it, and send it a video from another terminal:
      transcoder serve
      transcoder submit talk.mov --out talk.mp4

    `serve` brings its own Postgres, Redis and FFmpeg. Every flag can also be set as a
    TRANSCODER_* variable, in the environment or in a .env file in the current directory.
    """


for command in (
    servers.serve,
    submit.submit,
    jobs.jobs,
    links.links,
    servers.worker,
    jobs.workers,
    keys.keys,
    accounts.accounts,
    usage.usage,
    uploads.uploads,
    doctor.doctor,
    backups.backup,
    backups.restore,
    orphans.orphans,
    programs.programs,
    servers.migrate_database,
):
    transcoder.add_command(command)


def main() -> None:
    _drop_service_addresses()
    try:
        _read_env_file(Path(".env"))
        transcoder(prog_name="transcoder")
    except SetupError as error:
        click.ClickException(str(error)).show()
        sys.exit(1)


def _drop_service_addresses() -> None:
    """Kubernetes and Docker set NAME_PORT=tcp://... for each service, such as `transcoder`."""
    for name, value in list(os.environ.items()):
        if re.fullmatch(r"TRANSCODER_(\w+_)?PORT=(tcp|udp|sctp)://.*", f"{name}={value}"):
            del os.environ[name]


def _read_env_file(path: Path) -> None:
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises in a directory that is closed to us)
        return
    from dotenv import load_dotenv

    try:
        encoding = json.detect_encoding(path.read_bytes())  # PowerShell writes UTF-16.
        # No interpolation: a password may hold `${`.
        load_dotenv(path, interpolate=False, encoding=encoding)
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"{path} cannot be read ({error}): save it as UTF-8 text.") from None
