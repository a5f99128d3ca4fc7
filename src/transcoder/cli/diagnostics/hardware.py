"""Which hardware encoders work."""

from transcoder.cli.diagnostics.finding import Finding
from transcoder.cli.printing import hardware_text
from transcoder.cli.registry import load_job_types
from transcoder.cli.runtime import Runtime


async def check_hardware(runtime: Runtime) -> Finding:
    if not (await runtime.programs.find("ffmpeg") and await runtime.programs.find("ffprobe")):
        return "note", "Not tried, since there is no FFmpeg yet."
    offers = [await job_type.capabilities() for job_type in load_job_types(runtime.host).values()]
    used = hardware_text(name for offer in offers for name in offer)
    return "ok", used or "None in use: all work is done in software."
