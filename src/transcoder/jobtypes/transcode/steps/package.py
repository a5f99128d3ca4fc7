"""The `package` step: calls one output's `package`, which builds, checks and publishes it."""

from loguru import logger
from msgspec.structs import replace

from transcoder.jobtypes.transcode.outputs.base import PackagedOutput
from transcoder.jobtypes.transcode.plan.graph import PackageParams, redo_output
from transcoder.jobtypes.transcode.plan.job import RedoOutput
from transcoder.jobtypes.transcode.plan.planner import plan_output
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.plugin import Plan


async def package_output(task: TranscodeTask) -> PackagedOutput | Plan:
    params, payload = task.context.params(PackageParams), task.context.payload
    request = next(each for each in payload.outputs if each.stem == params.name)
    try:
        packaged = await request.package(task, params.plan, params.fallback)
    except RedoOutput as redo:
        logger.info("Planning the output {} again, with {}", params.name, redo.fallback)
        plan = plan_output(task.job, request, redo.fallback)
        return redo_output(task.job, replace(params, plan=plan, fallback=redo.fallback))
    return PackagedOutput(params.name, params.plan, packaged)
