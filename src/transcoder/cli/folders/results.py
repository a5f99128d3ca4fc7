"""Downloads a job's result into a staging folder, in the shape that it will have in DIR."""

from pathlib import Path, PurePosixPath
from typing import Any

from transcoder.cli.folders.plan import Plan
from transcoder.client import AsyncClient, Job
from transcoder.client.arguments import OnBytes, ignore


async def download(
    client: AsyncClient, job: Job, plan: Plan, staging: Path, on_bytes: OnBytes
) -> dict[str, Path]:
    """Returns each file under what it adds to the result's name."""
    if (beside := _single_files(job, plan)) is None:
        paths = await client.download_all(job, staging / "result", on_bytes=on_bytes)
        return {f"/{path.relative_to(staging / 'result').as_posix()}": path for path in paths}
    return {
        ending: await client.download(
            job, staging / str(at), file=path, on_bytes=ignore if at else on_bytes
        )
        for at, (ending, path) in enumerate(beside.items())
    }


def _single_files(job: Job, plan: Plan) -> dict[str, str] | None:
    """If the job made one file, that and the subtitles that came with the source, which players
    find by their names: `talk.mp4` and `talk.en.vtt`."""
    outputs: list[dict[str, Any]] = (job.result or {}).get("outputs", [])
    subtitles = [each for each in outputs if each["name"] in plan.subtitle_outputs]
    others = [each for each in outputs if each not in subtitles]
    if len(others) != 1 or job.playback_url or others[0]["bytes"] != others[0]["totalBytes"]:
        return None
    files = {PurePosixPath(others[0]["path"]).suffix: others[0]["path"]}
    for each in subtitles:
        tags = plan.subtitle_outputs[each["name"]]["input"].stem[len(plan.source.path.stem) :]
        files[tags + PurePosixPath(each["path"]).suffix] = each["path"]
    return files if len(files) == len(outputs) else None
