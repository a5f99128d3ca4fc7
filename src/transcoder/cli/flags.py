"""Flags. Each has a variable of the same name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def variable(name: str) -> str:
    return "TRANSCODER_" + name.strip("-").replace("-", "_").upper()


def flag(name: str, *declarations: str, **options: Any) -> Callable[[F], F]:
    return click.option(name, *declarations, envvar=variable(name), show_envvar=True, **options)


data_dir = flag(
    "--data-dir",
    type=click.Path(path_type=Path),
    help="Where the private servers, the stored files and scratch space are.",
)
as_json = flag("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
url = flag("--url", metavar="URL", help="The service's address.  [default: http://127.0.0.1:8000]")
