"""The one shape of every JSON reply."""

from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

T = TypeVar("T")


class Envelope(Struct, Generic[T]):
    status: int
    message: str
    data: T


class Error(Struct):
    status: Annotated[int, Meta(examples=[404])]
    message: Annotated[str, Meta(examples=["The requested resource was not found."])]
    data: Annotated[str, Meta(description="The cause, in a sentence.")]
    code: Annotated[str, Meta(description="Stable.", examples=["job_not_found"])]


def ok(data: T, status: int = 200) -> Envelope[T]:
    return Envelope(status, "Success", data)


def camel(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.title, others))
