"""`aspect` and `fit`, and the frame sizes that follow from them."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Annotated, Literal

from msgspec import Meta

from transcoder.domain.validation import described
from transcoder.jobtypes.transcode.outputs.base import CannotMake, OutputRequest, invalid
from transcoder.jobtypes.transcode.plan.job import JobPlan
from transcoder.media import geometry
from transcoder.media.geometry import Scaling
from transcoder.media.streams import Size, Spatial

_NUMBER = r"[0-9]{1,5}(\.[0-9]{1,4})?"
_RATIO = described(rf"^{_NUMBER}:{_NUMBER}$(?!\n)", "a ratio such as 9:16 or 2.39:1")
_WIDEST = 10

Aspect = Annotated[str, Meta(pattern=_RATIO)]
Fit = Literal["cover", "contain"]


def check_aspect(aspect: Aspect | None, field: str) -> None:
    if aspect:
        shorter, longer = sorted(map(Fraction, aspect.split(":")))
        if not 0 < longer <= _WIDEST * shorter:
            raise invalid(f"{field}.aspect", f"must be from 1:{_WIDEST} to {_WIDEST}:1")


class FramedOutput(OutputRequest, frozen=True, kw_only=True):
    """An output whose frame can have another shape than the source's."""

    aspect: Aspect | None = None
    fit: Fit | None = None

    @property
    def scaling(self) -> Scaling:
        return self.fit or ("cover" if self.aspect else "contain")

    def size(self, job: JobPlan, resolution: int) -> Size:
        track = self.video_track(job)
        source = geometry.cropped(track)
        if not self.aspect:
            return geometry.fit(source, geometry.size_limit(source, resolution))
        if track.spatial != Spatial():
            raise CannotMake(
                "cannot_crop", f"The output {self.stem} cannot reshape a 3D or 360-degree video."
            )
        width, height = map(Fraction, self.aspect.split(":"))
        return geometry.reshaped(source, width / height, self.scaling, resolution)

    def sizes(self, job: JobPlan, resolutions: Iterable[int]) -> list[Size]:
        """Resolutions above the source are left out, unless all are.

        The source is measured before `aspect` crops it, so that the top rung keeps its detail.
        """
        source, ladder = geometry.cropped(self.video_track(job)), sorted(resolutions)
        filled = [
            resolution
            for resolution in ladder
            if geometry.needs_no_upscale(source, geometry.size_limit(source, resolution))
        ]
        return [*dict.fromkeys(self.size(job, resolution) for resolution in filled or ladder[:1])]
