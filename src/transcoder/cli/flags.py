"""Flags. Each has a variable of the same name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from transcoder.cli.units import Quantity, quantity_of

F = TypeVar("F", bound=Callable[..., Any])


class WithUnits(click.ParamType):  # type: ignore[type-arg]  # Not generic in click 8.2.
    """Takes `30d` or `50GB`, and gives the number to another type."""

    def __init__(self, quantity: Quantity, number: Any) -> None:
        self.name = quantity.name
        self._quantity = quantity
        self._number = click.types.convert_type(number)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._number.convert(self._quantity.plain(str(value).strip()), param, ctx)
        except click.BadParameter as error:
            self.fail(f"{error.message} {self._quantity.accepted}", param, ctx)


def variable(name: str) -> str:
    return "TRANSCODER_" + name.strip("-").replace("-", "_").upper()


def flag(name: str, *declarations: str, **options: Any) -> Callable[[F], F]:
    if quantity := quantity_of(name):
        options["type"] = WithUnits(quantity, options["type"])
    return click.option(name, *declarations, envvar=variable(name), show_envvar=True, **options)


data_dir = flag(
    "--data-dir",
    type=click.Path(path_type=Path),
    help="Where the private servers, the stored files and scratch space are.",
)
as_json = flag("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
url = flag("--url", metavar="URL", help="The service's address.  [default: http://127.0.0.1:8000]")
