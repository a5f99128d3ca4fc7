"""Selects the video track and the audio tracks to transcode."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from transcoder.domain.errors import JobFailed
from transcoder.media.streams import AudioTrack, Header, Track, VideoTrack

_IMAGE_CODECS = ("mjpeg", "png", "bmp", "gif", "webp", "tiff")
_IMAGE_BRANDS = ("heic", "heix", "mif1", "avif")
_MAX_LANGUAGES = 16


class Selection(Struct, frozen=True):
    video: VideoTrack | None
    audios: tuple[AudioTrack, ...]
    warnings: tuple[str, ...]


def not_media() -> JobFailed:
    return JobFailed("unsupported_media", "The file is not a video or audio file that can be read.")


def encrypted(track: Track) -> JobFailed:
    return JobFailed("unsupported_codec", f"The {track.codec} track is encrypted.")


def choose(
    header: Header,
    empty: Sequence[int] = (),
    silent: Sequence[int] = (),
    wanted: Sequence[int] = (),
) -> Selection:
    """`empty` names tracks that have turned out to hold nothing, or only a still.

    `wanted` has the numbers, from 1, of the audio tracks that the request chose.
    """
    if wanted:
        return _with_wanted_audio(header, empty, wanted)
    if header.brand in _IMAGE_BRANDS:
        raise JobFailed("unsupported_media", "The file is a still image, not a video.")
    moving = [t for t in header.videos if t.index not in empty and not _still(t, header)]
    audible = [track for track in header.audios if track.index not in empty and not _empty(track)]
    present = [*moving, *audible]
    if not present:
        raise not_media()
    videos = sorted(
        moving, key=lambda track: (not _usable(track), not track.default, -track.shape.size.area)
    )
    program = (*videos, *audible)[0].program
    audios = sorted(
        (track for track in audible if track.program == program),
        key=lambda t: (not _usable(t), t.index in silent, t.secondary, not t.default),
    )
    for track in (*videos[:1], *audios[:1]):
        _refuse_if_unusable(track)
    may_be_split = header.container in ("mxf", "mov") and len(audios) > 1
    if may_be_split and _are_stereo_pair(audios[0], audios[1], silent):
        left, right, *rest = audios
        audible = [track for track in audible if track not in (left, right)]
        audios = [replace(left, channels=2, layout="stereo", partner=right.index), *rest]
    languages = {audios[0].language: audios[0]} if audios else {}
    for track in audios:
        if _usable(track) and track.language and not (track.secondary or track.index in silent):
            languages.setdefault(track.language, track)
    chosen = tuple(languages.values())[:_MAX_LANGUAGES]
    warnings = [f"Video track {track.index} was left out." for track in videos[1:]]
    warnings += [
        f"Audio track {track.index} was left out{_skip_reason(track, silent)}."
        for track in audible
        if track not in chosen
    ]
    warnings += [
        f"Track {track.index} was left out: it is a still picture or is empty."
        for track in (*header.videos, *header.audios)
        if track not in present
    ]
    return Selection(videos[0] if videos else None, chosen, tuple(warnings))


def _with_wanted_audio(header: Header, empty: Sequence[int], wanted: Sequence[int]) -> Selection:
    if (highest := max(wanted)) > len(header.audios):
        raise JobFailed(
            "no_audio",
            f"`audioTracks` names track {highest}, and the file has {len(header.audios)}.",
        )
    audios = tuple(header.audios[number - 1] for number in wanted)
    for number, track in zip(wanted, audios, strict=True):
        _refuse_if_unusable(track)
        if track.index in empty or _empty(track):
            raise JobFailed("no_audio", f"`audioTracks` names track {number}, which is empty.")
    program = audios[0].program  # A broadcast's other programmes are on other clocks.
    if any(track.program != program for track in audios):
        raise JobFailed("no_audio", "`audioTracks` names tracks of different programmes.")
    videos = tuple(track for track in header.videos if track.program == program)
    return replace(choose(replace(header, videos=videos, audios=audios[:1]), empty), audios=audios)


def candidate_audios(header: Header, selection: Selection) -> list[int]:
    """The audio tracks that could be chosen, if there is more than one."""
    program = selection.audios[0].program if selection.audios else None
    candidates = [
        t.index for t in header.audios if t.program == program and _usable(t) and not _empty(t)
    ]
    return candidates if len(candidates) > 1 else []


def is_cover(track: VideoTrack, header: Header) -> bool:
    """Whether a one-frame track is cover art. A lone track in a video codec is not."""
    others = [other for other in header.videos if other != track and not other.is_still]
    return track.codec in _IMAGE_CODECS or any(other.stated_packets != 1 for other in others)


def _still(track: VideoTrack, header: Header) -> bool:
    return track.is_still or (track.stated_packets == 1 and is_cover(track, header))


def _skip_reason(track: AudioTrack, silent: Sequence[int]) -> str:
    if not _usable(track):
        return f": {track.codec} cannot be decoded"
    return ": it is silent" if track.index in silent else ""


def _are_stereo_pair(left: AudioTrack, right: AudioTrack, silent: Sequence[int]) -> bool:
    """Cameras and editors store stereo as two uncompressed mono tracks.

    With one of them silent, it is one microphone, which belongs on both sides.
    """
    if (left.index in silent) != (right.index in silent):
        return False
    alike = len({(track.codec, track.sample_rate, track.language) for track in (left, right)}) == 1
    return alike and left.codec.startswith("pcm_") and left.channels == right.channels == 1


def _empty(track: AudioTrack) -> bool:
    """A broadcast may announce a track that it never sends."""
    return _usable(track) and not (track.channels and track.sample_rate)


def _usable(track: Track) -> bool:
    return track.decodable and not track.encrypted


def _refuse_if_unusable(track: Track) -> None:
    if track.encrypted:
        raise encrypted(track)
    if not track.decodable:
        kind = "video" if isinstance(track, VideoTrack) else "audio"
        raise JobFailed("unsupported_codec", f"The {kind} codec {track.codec} cannot be decoded.")
    if isinstance(track, VideoTrack) and track.dolby_profile and not track.colour.transfer:
        raise JobFailed(
            "unsupported_codec",
            f"Dolby Vision profile {track.dolby_profile} has no standard picture to convert. "
            "Export the video as HDR10, HLG or SDR.",
        )
