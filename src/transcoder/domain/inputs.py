"""How a payload names its inputs."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar
from uuid import UUID

import msgspec
from msgspec import Meta, Struct

from transcoder.domain.filenames import display_name
from transcoder.domain.urls import masked
from transcoder.domain.work import StoredFile

T = TypeVar("T")

FILE_PART = "file"  # The form's field for a job's own input.
OWN_INPUT = "payload.input"

Url = Annotated[str, Meta(max_length=8192)]


class Input(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """Where an input comes from. Give one."""

    upload_id: Annotated[UUID | None, Meta(description="A finished tus upload.")] = None
    url: Annotated[Url | None, Meta(description="http(s), or s3 under an allowed prefix.")] = None
    job_id: Annotated[UUID | None, Meta(description="The job whose source to use.")] = None
    part: Annotated[str | None, Meta(description="A file field of the same form.")] = None
    path: Annotated[str | None, Meta(description="A file, in a presets file only.")] = None

    @property
    def choices(self) -> int:
        """How many of the fields are given."""
        return sum(value is not None for value in msgspec.structs.astuple(self))

    @property
    def shown(self) -> "Input":
        """Without a URL's credentials, or the folders of the service's host."""
        return msgspec.structs.replace(
            self, url=self.url and masked(self.url), path=self.path and display_name(self.path)
        )


class InputFile(Struct, frozen=True):
    """An input as a task sees it."""

    file: StoredFile
    filename: str | None  # The uploader's text: a label, never a path or an argument.


def stored_input(source_id: UUID) -> Input:
    """How an accepted job's request names a source, whichever way it came in."""
    return Input(upload_id=source_id)


def map_inputs(value: T, change: Callable[[Input, str], Input], field: str = "payload") -> T:
    """A copy with each `Input` changed. `change` also gets the input's place, for messages."""
    mapped: Any = value
    if isinstance(value, Input):
        mapped = change(value, field)
    elif isinstance(value, Struct):
        names = zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True)
        fields = {n: map_inputs(getattr(value, n), change, f"{field}.{key}") for n, key in names}
        if changed := {n: new for n, new in fields.items() if new != getattr(value, n)}:
            mapped = msgspec.structs.replace(value, **changed)
    elif isinstance(value, dict):
        mapped = {key: map_inputs(each, change, f"{field}.{key}") for key, each in value.items()}
    elif isinstance(value, list | tuple):
        items = [map_inputs(each, change, f"{field}[{at}]") for at, each in enumerate(value)]
        mapped = items if isinstance(value, list) else tuple(items)
    return mapped  # type: ignore[no-any-return]


def inputs_in(value: Any, field: str = "payload") -> dict[Input, str]:
    """Each different `Input`, with the first place where it stands."""
    found: dict[Input, str] = {}

    def note(each: Input, place: str) -> Input:
        found.setdefault(each, place)
        return each

    map_inputs(value, note, field)
    return found
