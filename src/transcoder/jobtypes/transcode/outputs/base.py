"""The base classes and field types of the outputs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from msgspec import Meta, Struct

from transcoder.domain.errors import JobFailed, Refused
from transcoder.domain.validation import described
from transcoder.jobtypes.transcode.plan.job import JobPlan, OutputFallback
from transcoder.jobtypes.transcode.plan.renditions import OutputPlan
from transcoder.jobtypes.transcode.settings import Settings
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.streams import VideoTrack
from transcoder.plugin import Context, Output, Step

_NAME = described(
    r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$(?!\n)",
    "1 to 64 ASCII letters, digits, hyphens and underscores, starting with a letter or a digit",
)
Name = Annotated[str, Meta(pattern=_NAME)]
Resolution = Annotated[int, Meta(ge=64, le=4320)]
Time = Annotated[float, Meta(ge=0, le=1e7)]
FrameRate = Annotated[float, Meta(ge=1, le=60)]


def invalid(field: str, fault: str) -> Refused:
    return Refused("invalid_payload", f"`{field}` {fault}.")


class CannotMake(JobFailed):
    """The source has nothing to make this output from. A preset then leaves the output out."""


class Entry(Output, frozen=True, kw_only=True, omit_defaults=True):
    """An entry of `result.outputs`. Each kind adds its own fields."""

    content_type: str
    checks: tuple[str, ...]

    @classmethod
    def subclasses(cls) -> list[type["Entry"]]:
        return [each for child in cls.__subclasses__() for each in (child, *child.subclasses())]


class Packaged(Struct, frozen=True):
    entries: Sequence[Any]  # Each is an `Entry`.
    corrections: Sequence[str] = ()
    warnings: Sequence[str] = ()
    transparent: bool = False  # The frames that packaging decoded had transparency.


class PackagedOutput(Struct, frozen=True):
    """What a `package` step returns."""

    name: str
    plan: OutputPlan  # After any fallbacks.
    packaged: Packaged


class Request(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    pass


class OutputRequest(Request, frozen=True, kw_only=True, tag_field="kind"):
    """An entry of the payload's `outputs`. A subclass's docstring is shown in the API's schema."""

    name: Name | None = None

    is_unique: ClassVar[bool] = False  # A job can have only one of this kind.
    has_video: ClassVar[bool] = False  # It covers every frame, unlike a poster or a preview.

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def stem(self) -> str:
        """Names its file or its folder."""
        return self.name or self.kind

    def is_repeat_of(self, other: "OutputRequest") -> bool:
        """Whether a job cannot have both."""
        return self.is_unique and other.kind == self.kind

    @property
    def needs_source(self) -> bool:
        """If not, it reads only the timeline, and can be added to a job whose source is gone."""
        return True

    def name_when_added(self, same_kind: Sequence[Mapping[str, Any]]) -> str | None:
        """Its default name in an addition, given the parent's entries of its kind."""
        return same_kind[0]["name"] if self.is_unique and same_kind else None

    def validate(self, field: str, seconds: float | None) -> Self:
        """Runs at submit. Raises `invalid`, or returns the request with its defaults filled in.

        `field` is its place in the payload, and `seconds` the length of the trim if that is known.
        """
        return self

    def check_references(self, field: str, outputs: Sequence["OutputRequest"]) -> None:
        """Runs at submit, once every output has its name. Raises `invalid`."""

    def encoders(self) -> Iterable[str]:
        """The encoders that it needs and that an FFmpeg build may lack."""
        return ()

    def plan(self, job: JobPlan, fallback: OutputFallback) -> OutputPlan:
        """Pure. Raises `CannotMake` or `JobFailed`."""
        raise NotImplementedError

    async def check_inputs(self, context: Context[Any], settings: Settings) -> None:
        """Runs before the plan. Raises `JobFailed` if a file that it names cannot be used."""

    def steps(self, job: JobPlan) -> Iterable[Step]:
        """Pure. Its own steps, under `OutputPlan.steps_key`, besides those of its renditions."""
        return ()

    def add_tracks(self, context: Context[Any], job: JobPlan) -> None:
        """Lists its subtitle tracks in the job's stream, before they are made."""

    async def package(
        self, task: TranscodeTask, plan: OutputPlan, fallback: OutputFallback
    ) -> Packaged:
        """Builds, checks and publishes it from the encoded renditions. May raise `RedoOutput`."""
        raise NotImplementedError

    def video_track(self, job: JobPlan) -> VideoTrack:
        if not job.source.video:
            raise CannotMake(
                "no_video", f"The output {self.stem} needs video, and the file has none."
            )
        return job.source.video.track
