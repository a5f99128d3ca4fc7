"""Chooses the colour tags of the source and of the output."""

import re

from transcoder.media.streams import Colour, VideoTrack

BT709 = Colour(matrix="bt709", primaries="bt709", transfer="bt709")

# ffprobe's matrix names, mapped to those of the scale filter.
SCALER_MATRICES = {
    "bt709": "bt709",
    "smpte170m": "bt601",
    "bt470bg": "bt601",
    "bt2020nc": "bt2020",
    "bt2020c": "bt2020",
    "smpte240m": "smpte240m",
    "fcc": "fcc",
}
# The values that every player reads, with their numbers in H.273.
MATRICES = {"bt709": 1, "bt470bg": 5, "smpte170m": 6}
PRIMARIES = {"bt709": 1, "bt470bg": 5, "smpte170m": 6, "bt2020": 9, "smpte432": 12}
TRANSFERS = {"bt709": 1, "smpte170m": 6, "iec61966-2-1": 13}

_RGB = re.compile(r"gbr|rgb|bgr|argb|abgr|0rgb|0bgr|x2rgb|x2bgr|pal8|bayer")


def is_rgb(track: VideoTrack) -> bool:
    return bool(_RGB.match(track.pixel_format))


def source_colour(track: VideoTrack) -> Colour:
    """The source's colour tags, with a player's defaults for missing ones."""
    colour, size = track.colour, track.shape.size
    if track.hdr:
        default = Colour(matrix="bt2020nc", primaries="bt2020")
    elif is_rgb(track) or max(size.width, size.height) >= 1280 or size.area > 1024 * 576:
        default = BT709
    else:
        default = Colour(matrix="smpte170m", primaries="bt709")
    return Colour(
        matrix=colour.matrix if colour.matrix in SCALER_MATRICES else default.matrix,
        primaries=colour.primaries if colour.primaries in PRIMARIES else default.primaries,
        transfer=colour.transfer if track.hdr or colour.transfer in TRANSFERS else "bt709",
        full_range=colour.full_range,
    )


def output_colour(track: VideoTrack, keep_hdr: bool = False) -> Colour:
    """The output's colour tags. Widely supported ones are kept, since converting is slow."""
    colour = source_colour(track)
    if track.hdr and not keep_hdr:
        return BT709
    kept = not is_rgb(track) and (track.hdr or colour.matrix in MATRICES)
    return Colour(
        matrix=colour.matrix if kept else "bt709",
        primaries=colour.primaries,
        transfer=colour.transfer,
    )
