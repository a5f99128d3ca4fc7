"""Finds audio tracks that hold only silence, as OBS and cameras write for an unused input."""

import re
from collections.abc import Sequence
from pathlib import Path

import anyio

from transcoder.media.ffmpeg.input import MediaInput
from transcoder.media.ffmpeg.run import RunFailed, timeout_factor_for

_SILENT_DB = -60  # Peak level. The noise of an unconnected input stays below it.
_OPENING_SECONDS = 10
_PEAK = re.compile(r"\[astats@t(\d+) @ \w+\].* Peak level dB: (\S+)")


async def silent_tracks(
    reader: MediaInput, tracks: Sequence[int], size: int, report: Path
) -> list[int]:
    """Only a track that opens with silence is decoded to its end."""
    quiet = await _measure(reader, tracks, ("-t", str(_OPENING_SECONDS)), size, report)
    return quiet and await _measure(reader, quiet, (), size, report)


async def _measure(
    reader: MediaInput, tracks: Sequence[int], options: Sequence[str], size: int, report: Path
) -> list[int]:
    arguments = reader.input("-vn", "-sn", *options, *reader.pixel_limit)
    for at, track in enumerate(tracks):
        meter = f"astats@t{track}=measure_perchannel=none:measure_overall=Peak_level"
        arguments += ["-map", f"0:{track}", f"-filter:a:{at}", meter]
    try:
        await reader.runner.ffmpeg(
            [*arguments, "-f", "null", "-"], timeout_factor=timeout_factor_for(size), report=report
        )
    except RunFailed:
        return []  # The encode diagnoses the failure.
    file = anyio.Path(report)
    peaks = _PEAK.findall(await file.read_text(errors="replace") if await file.exists() else "")
    # A track has several readings if FFmpeg rebuilt its filters.
    audible = {int(track) for track, peak in peaks if float(peak) > _SILENT_DB}
    return sorted({int(track) for track, _ in peaks} - audible)
