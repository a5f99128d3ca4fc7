"""An addition is a job whose outputs join those of a completed job, its parent."""

from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

Entry: TypeAlias = dict[str, Any]  # Of `result.outputs`.


class Parent(Struct, frozen=True):
    """What a job type may read of the parent, as JSON. An earlier release may have written it."""

    request: bytes  # The payload as it was accepted.
    shared: bytes  # The `shared` value of its plan.
    result: bytes

    @property
    def outputs(self) -> list[Entry]:
        entries: list[Entry] = msgspec.json.decode(self.result)["outputs"]
        return entries


def output_name(entry: Entry) -> str:
    """An output with several entries numbers them, as in `subtitles.2`."""
    return str(entry["name"]).partition(".")[0]
