"""The result's `corrections` and the losses in its `warnings`: what really was done to the source.

Where the decoder's account can tell, a sentence rests on that and not on the plan.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from transcoder.jobtypes.transcode.recipe import Recipe
from transcoder.media.codecs.audio import AudioEncoding
from transcoder.media.colour import is_rgb
from transcoder.media.mp4 import spatial
from transcoder.media.probe.frame_rate import RAW_STREAMS
from transcoder.media.streams import Size, VideoStream, VideoTrack
from transcoder.media.verify.accounting import AudioAccount, VideoAccount

_NOTICED_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class Findings:
    video: Sequence[VideoAccount]  # One for each chunk.
    audio: Mapping[int, AudioAccount]  # By the audio's number.
    transparent: bool


def corrections(recipe: Recipe, findings: Findings) -> Iterator[str]:
    source = recipe.source
    if source.video and (recipe.renditions or recipe.storyboards or recipe.glimpses):
        yield from _geometry(source.video.track)
        yield from _colour(recipe, source.video.track, findings)
    if source.video and recipe.renditions:
        yield from _frame_rate(recipe, source.video)
        yield from _frames(recipe, source.video, findings.video)
    if copies := [movie.name for movie in recipe.movies if movie.copies_picture]:
        into = f" into {', '.join(copies)}" if recipe.renditions else ""
        yield f"Copied the video{into}, which already met every rule."
    mixes = (*recipe.mixes, *(recipe.ladder.mixes if recipe.ladder else ()))
    if copies := [movie.name for movie in recipe.movies if movie.copies_sound]:
        into = f" into {', '.join(copies)}" if mixes else ""
        yield f"Copied the audio{into}, which already met every rule."
    for mix in mixes:
        of = f" of track {source.audios[mix.audio].track.index}" if mix.audio else ""
        yield from _audio_format(recipe, mix, of)
        yield from _audio_timing(recipe, mix.audio, findings.audio[mix.audio], of)
    if source.jumps or any(p and p.retiming.shifts for p in (source.video, *source.audios)):
        yield "Closed jumps in the timestamps."
    if source.demuxer_options:
        yield "Read the audio that follows the length in the file's header."
    if source.private_tags:
        yield "Removed location and device tags."


def losses(recipe: Recipe, findings: Findings) -> Iterator[str]:
    source = recipe.source
    outliers = [each.outliers for each in findings.video] + [
        each.outliers for each in findings.audio.values()
    ]
    if source.has_outliers or any(outliers):
        yield "Some timestamps are damaged. The frames that bore them were left out."
    if frames := sum(account.same_time + account.out_of_order for account in findings.video):
        yield f"Left out {_count(frames)} whose timestamps repeat a time or run backwards."
    for account in findings.audio.values():
        if account.overlapping > _NOTICED_SECONDS:
            yield f"Left out {account.overlapping:.2f} s of audio whose timestamps overlap."
    if source.video and (recipe.renditions or any(m.copies_picture for m in recipe.movies)):
        found, kept = source.video.track.spatial, spatial.kept(source.video.track)
        if found.stereo and not kept.stereo:
            yield f"The 3D layout ({found.stereo}) was left out: the output cannot state it."
        if found.projection and not kept.projection:
            yield f"The projection ({found.projection}) was left out: the output cannot state it."


def _geometry(track: VideoTrack) -> Iterator[str]:
    if len({(view.rotation, view.mirrored) for view in track.display_formats}) > 1:
        yield "Followed the changes of orientation, so that the picture stays upright."
    else:
        if track.rotation:
            yield f"Rotated the picture {track.rotation} degrees clockwise."
        if track.mirrored:
            yield "Mirrored the picture."
    if track.telecined:
        yield "Removed 3:2 pulldown, restoring the film's own frames."
    elif track.interlacing:
        yield "Deinterlaced the picture."
    if track.crop != Size(0, 0):
        yield "Cropped the picture as its container states."
    if len({view.shape.pixel for view in track.display_formats}) > 1:
        yield "Followed the changes of aspect ratio, with bars where the shape differs."
    elif track.other_shapes:
        yield f"Held a changing size steady, at the shape of its {track.shape.size} part."
    if track.shape.pixel.exact != 1:
        yield f"Made pixels of shape {track.shape.pixel} square."
    if spatial.swap_filter(track):
        yield "Swapped the two views, so that the left eye comes first."


def _colour(recipe: Recipe, track: VideoTrack, findings: Findings) -> Iterator[str]:
    if findings.transparent:
        yield "Flattened transparency onto black."
    keeps_hdr = [rendition.encoding.keep_hdr for rendition in recipe.renditions]
    if track.hdr and (recipe.storyboards or recipe.glimpses or not all(keeps_hdr)):
        but = ", except where `keepHdr` is set" if any(keeps_hdr) else ""
        yield f"Tone-mapped {track.hdr.upper()} HDR to BT.709{but}."
    if track.dolby_profile and recipe.renditions:
        yield "Used the base layer of the Dolby Vision video, without its dynamic metadata."
    if track.colour.full_range and not is_rgb(track) and recipe.renditions:
        yield "Converted full-range levels to limited range."
    is_plain = track.pixel_format in ("yuv420p", "yuvj420p", "yuva420p")
    if not (is_plain or track.hdr) and recipe.renditions:
        yield f"Converted {track.pixel_format} to 8-bit 4:2:0."


def _frame_rate(recipe: Recipe, video: VideoStream) -> Iterator[str]:
    repairs, own = video.retiming, video.timing.rate
    if repairs.assumed_rate:
        yield f"Played the frames at {float(own):g} fps, since the file states no usable rate."
    elif repairs.by_count and recipe.source.container not in RAW_STREAMS:
        yield f"Spaced the frames evenly at {float(own):.5g} fps, as their timestamps are unusable."
    if repairs.short_delays:
        yield "Showed frames with a delay of 10 ms or less for 100 ms, as browsers do."
    if frames := sum(bunch.frames for bunch in repairs.bunches):
        yield f"Spread {_count(frames)} with bunched timestamps out at a constant rate."
    if repairs.coarse_step:
        yield "Gave each frame a time of its own, since the file's clock is too coarse for them."
    for rate in dict.fromkeys(rendition.grid.rate for rendition in recipe.renditions):
        if not video.timing.constant:
            yield f"Put a variable or very low frame rate on a steady {float(rate):.5g} fps."
        elif rate != own:
            yield f"Changed the frame rate from {float(own):.5g} to {float(rate):.5g} fps."


def _frames(recipe: Recipe, video: VideoStream, accounts: Sequence[VideoAccount]) -> Iterator[str]:
    timeline = recipe.timeline
    if frames := sum(account.too_close for account in accounts):
        yield f"Dropped {_count(frames)} that came faster than the frame rate."
    if frames := sum(account.repeats for account in accounts):
        yield f"Filled gaps in the video with {_count(frames, 'repeated frame')}."
    first = min((a.first for a in accounts if a.first is not None), default=0)
    # After a trim, the frame that is held may be one from before it.
    is_late = recipe.keeps_start or video.span.start > timeline.origin
    if is_late and first > _NOTICED_SECONDS:
        yield f"Held the first frame for the {first:.2f} s before the video starts."
    if (early := timeline.origin + timeline.grid.seconds - video.span.end) > 0.4:
        yield f"Held the last frame for {early:.2f} s, until the audio ends."


def _audio_format(recipe: Recipe, mix: AudioEncoding, of: str) -> Iterator[str]:
    track = recipe.source.audios[mix.audio].track
    if track.partner is not None:
        yield f"Joined audio tracks {track.index} and {track.partner} as left and right."
    if track.channels > 2:
        yield f"Mixed {track.channels} channels{of} down to stereo."
    if track.sample_rate != mix.sample_rate:
        yield f"Resampled the audio{of} from {track.sample_rate} to {mix.sample_rate} Hz."
    if recipe.gains and (gain := recipe.gains[mix.audio]) is not None:
        yield f"Changed the volume{of} by {gain:+.1f} dB for {recipe.loudness:g} LUFS."


def _audio_timing(recipe: Recipe, number: int, account: AudioAccount, of: str) -> Iterator[str]:
    if recipe.source.audios[number].retiming.by_count:
        yield f"Played the samples{of} in their order, as their timestamps are unusable."
    if (late := min(account.first or 0, recipe.timeline.seconds)) > _NOTICED_SECONDS:
        yield f"Filled {late:.2f} s before the audio{of} starts with silence."
    if account.gaps > _NOTICED_SECONDS:
        yield f"Filled {account.gaps:.2f} s of gaps in the audio{of} with silence."
    if 0 < account.overlapping <= _NOTICED_SECONDS:
        yield f"Dropped {account.overlapping * 1000:.0f} ms of the audio{of} to keep it in sync."
    if (early := recipe.timeline.seconds - account.end) > 0.4:
        yield f"Filled {early:.2f} s after the audio{of} ends with silence."


def _count(number: int, noun: str = "frame") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
