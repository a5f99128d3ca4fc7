"""Finds the TRANSCODER_* variables that nothing reads."""

import difflib
import os
import re
from collections.abc import Iterator

import click
import msgspec

from transcoder.cli.flags import variable
from transcoder.cli.main import transcoder
from transcoder.cli.reference import ALL_SETTINGS
from transcoder.plugin.definition import JobTypes

_PREFIX = variable("")
_OF_THE_IMAGE = "TRANSCODER_API_KEY_FILE"
# What Kubernetes and Docker links set for a service named `transcoder` or `transcoder-*`.
_OF_A_SERVICE = re.compile(r"_(SERVICE_HOST$|SERVICE_PORT(_|$)|PORT_[0-9]+_(TCP|UDP|SCTP)|ENV_)")


def misspellings(types: JobTypes) -> list[str]:
    """A sentence for each. It leaves the value out, which may be a secret."""
    known = {
        _OF_THE_IMAGE,
        *(variable(f.name) for struct in ALL_SETTINGS for f in msgspec.structs.fields(struct)),
        *_of_flags(transcoder),
        *(name for job_type in types.values() for name in job_type.settings),
    }
    return [
        f"{name} is not a setting, and is ignored. {_advice(name, known)}"
        for name, value in sorted(os.environ.items())
        if name.upper().startswith(_PREFIX) and name not in known and not _is_injected(name, value)
    ]


def _of_flags(command: click.Command) -> Iterator[str]:
    yield from (each.envvar for each in command.params if isinstance(each.envvar, str))
    if isinstance(command, click.Group):
        for child in command.commands.values():
            yield from _of_flags(child)


def _is_injected(name: str, value: str) -> bool:
    is_link_name = name.endswith("_NAME") and value.startswith("/")
    return is_link_name or _OF_A_SERVICE.search(name) is not None


def _advice(name: str, known: set[str]) -> str:
    # Without the prefix, which would make all names alike.
    endings = {each.removeprefix(_PREFIX): each for each in known}
    near = difflib.get_close_matches(name.upper().removeprefix(_PREFIX), endings, n=1)
    return f"Did you mean {endings[near[0]]}?" if near else "Remove it, or see docs/settings.md."
