"""Carries 360-degree and stereo tags into an MP4, as Spherical Video V2 boxes."""

import struct

from msgspec.structs import replace

from transcoder.media.mp4.boxes import box
from transcoder.media.streams import Size, Spatial, VideoTrack

_STEREO_MODES = {"top and bottom": 1, "side by side": 2}
_SWAPS = {"top and bottom": "stereo3d=abr:abl", "side by side": "stereo3d=sbsr:sbsl"}
_EQUIRECTANGULAR = ("equirectangular", "tiled equirectangular", "half equirectangular")


def kept(track: VideoTrack) -> Spatial:
    """The tags that the output keeps. Interleaved stereo layouts do not survive scaling."""
    spatial = track.spatial
    is_upright = not (track.rotation or track.mirrored or track.display_formats)
    stereo = spatial.stereo if is_upright and spatial.stereo in _STEREO_MODES else None
    if spatial.projection not in (*_EQUIRECTANGULAR, "cubemap"):
        return Spatial(stereo=stereo)
    is_half = spatial.projection == "half equirectangular"
    bounds = (0, 0, 0.25, 0.25) if is_half else spatial.bounds
    return replace(spatial, stereo=stereo, inverted=False, bounds=bounds)


def swap_filter(track: VideoTrack) -> str | None:
    """MP4 players expect the left eye first."""
    return _SWAPS.get(kept(track).stereo or "") if track.spatial.inverted else None


def sample_entry_boxes(track: VideoTrack, size: Size) -> bytes:
    spatial, version = kept(track), bytes(4)
    stereo = (
        box(b"st3d", version, bytes([_STEREO_MODES[spatial.stereo]])) if spatial.stereo else b""
    )
    if not spatial.projection:
        return stereo
    if spatial.projection == "cubemap":
        padding = min(spatial.padding * size.width // track.shape.size.width, size.width)
        mapping = box(b"cbmp", version, struct.pack(">II", 0, padding))
    else:
        bounds = (int(share * 0xFFFF_FFFF) for share in spatial.bounds)
        mapping = box(b"equi", version, struct.pack(">4I", *bounds))
    pose = struct.pack(">3i", *(round(max(-360, min(a, 360)) * 65536) for a in spatial.pose))
    projection = box(b"proj", box(b"prhd", version, pose), mapping)
    return stereo + box(b"sv3d", box(b"svhd", version, b"Transcoder\0"), projection)
