"""A transcript's steps: `speech-model` once, and then `speech` for each segment."""

import os
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio
import msgspec
from anyio.to_thread import run_sync
from loguru import logger

from transcoder.concurrency.python_child import python_command, python_variables
from transcoder.concurrency.task_group import gather
from transcoder.domain.errors import AttemptFailed, JobFailed
from transcoder.jobtypes.transcode.encode.audio_decoder import (
    AudioFormatChanged,
    diagnosing_audio,
    run_audio_graph,
)
from transcoder.jobtypes.transcode.outputs.video import Video
from transcoder.jobtypes.transcode.plan.chunking import can_cut_audio
from transcoder.jobtypes.transcode.plan.speech import (
    CUT_SECONDS,
    Prepared,
    SpeechParams,
    Transcribed,
    segment_starts,
)
from transcoder.jobtypes.transcode.settings import Settings
from transcoder.jobtypes.transcode.task import TranscodeTask
from transcoder.media.codecs.audio import AudioEncoding
from transcoder.media.ffmpeg.log import Log
from transcoder.media.text import transcript, webvtt
from transcoder.media.text.transcript import Word
from transcoder.media.verify.checks import require
from transcoder.plugin import Host, StoredFile
from transcoder.speech import cache, messages
from transcoder.speech.messages import SAMPLE_RATE, Model, Recognized

_SAMPLE_BYTES = 2
_LANGUAGE_SAMPLES = 4
_FIRST_NICENESS = 6  # Behind a viewer's video, and ahead of the background.
_TIMEOUT_FACTOR = 15  # Whisper reports no progress, and a large model on a busy machine is slow.
_VARIABLES = {
    "LC_ALL": "C.UTF-8",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
_HUB_VARIABLES = (
    "HF_",
    "HOME",
    "XDG_CACHE_HOME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_",
)


async def prepare_speech(settings: Settings, task: TranscodeTask) -> Prepared:
    """Fetches the model, and detects the language once, so that the segments agree."""
    params, starts = task.context.params(SpeechParams), segment_starts(task.job.timeline.seconds)
    count, whole, samples = len(starts) - 1, None, []
    task = _with_priority(task, params)
    if count > 1 and not can_cut_audio(task.job):  # Or each task would decode from the start.
        whole = await task.context.save(await _decode(task, params.audio, 0, starts[-1]))
    if count > 1 and not params.language:
        numbers = sorted({count * n // _LANGUAGE_SAMPLES for n in range(_LANGUAGE_SAMPLES)})
        reads = (partial(_segment_audio, task, params, whole, number) for number in numbers)
        samples = [await _write(task, audio) for audio in await gather(*reads)]
    model = await _model(settings, task.context.host)
    request = messages.DetectLanguage(model, task.context.threads(), tuple(map(str, samples)))
    heard, failure = await _recognize(task, params, model, request if samples else None)
    return Prepared(params.language or heard.language, whole, failure)


async def transcribe(settings: Settings, task: TranscodeTask) -> Transcribed:
    context, starts = task.context, segment_starts(task.job.timeline.seconds)
    params = context.params(SpeechParams)
    (prepared,) = context.results("speech-model", Prepared) or [Prepared(None, None)]
    number, first = params.number, max(params.number - 1, 0)
    task, model = _with_priority(task, params), await _model(settings, context.host)
    if prepared.failure:
        return await _add_segment(task, params, model, Recognized(), 0, prepared.failure)
    # The previous segment is decoded just as its own task decodes it. A lossy codec's noise depends
    # on where decoding starts, and both tasks must find the same pause.
    read = partial(_segment_audio, task, params, prepared.audio)
    audio = b"".join(await gather(*(partial(read, n) for n in range(first, number + 1))))
    origin = starts[first]
    start, end = starts[number] - origin, starts[number + 1] - origin
    request = messages.Transcribe(
        model,
        context.threads(),
        str(await _write(task, audio)),
        first_cut=(max(start - CUT_SECONDS, 0), start),
        last_cut=(end if number + 2 == len(starts) else end - CUT_SECONDS, end),
        language=prepared.language,
        vocabulary=params.vocabulary,
    )
    heard, failure = await _recognize(task, params, model, request)
    return await _add_segment(task, params, model, heard, origin, failure)


async def _add_segment(
    task: TranscodeTask,
    params: SpeechParams,
    model: Model,
    heard: Recognized,
    origin: float,
    failure: str | None,
) -> Transcribed:
    """Also after a `failure`, with no cues, since a player may be waiting for it."""
    words = [Word(w, round(origin + a, 3), round(origin + b, 3), p) for w, a, b, p in heard.words]
    captions = await run_sync(transcript.captions, words, origin + heard.start, origin + heard.end)
    text = webvtt.write(caption.cue for caption in captions)
    require(len(list(webvtt.read(text))) == len(captions), "the captions do not parse")
    if params.track.stream:
        file = await task.context.save(await _write(task, text.encode()))
        task.context.add_segment(params.track, params.number, file)
    return Transcribed(
        language=heard.language,
        model=model.label,
        words=words,
        captions=captions,
        vocabulary_fits=heard.vocabulary_fits,
        failure=failure,
    )


async def _recognize(
    task: TranscodeTask, params: SpeechParams, model: Model, request: messages.Request | None
) -> tuple[Recognized, str | None]:
    """Returns the reason for a failure that would end the job, if the job can go on."""
    try:
        if not await run_sync(cache.is_ready, model):
            await _run(task, messages.Fetch(model))
        return await _run(task, request) if request else Recognized(), None
    except (AttemptFailed, JobFailed) as fault:
        ends_job = isinstance(fault, JobFailed) or task.context.is_last_attempt
        if not (ends_job and _can_be_left_out(task, params)):
            raise
        logger.warning("Leaving out {} after {}: {}", params.output, fault.code, fault.reason)
        return Recognized(), fault.reason


def _can_be_left_out(task: TranscodeTask, params: SpeechParams) -> bool:
    """A job that fails loses its stream, which viewers may be playing. An addition's has none."""
    is_burnt_in = any(
        isinstance(each, Video) and (each.burn_subtitles or "").partition(".")[0] == params.output
        for each in task.context.payload.outputs
    )
    return bool(params.track.stream) and task.context.parent is None and not is_burnt_in


def _with_priority(task: TranscodeTask, params: SpeechParams) -> TranscodeTask:
    """A stream's first captions, and its language, do not wait to be asked for."""
    if params.number or not params.track.stream:
        return task
    runner = replace(task.runner, niceness=min(task.runner.niceness, _FIRST_NICENESS))
    return replace(task, input=replace(task.input, runner=runner))


async def _model(settings: Settings, host: Host) -> Model:
    return await run_sync(cache.named_model, settings.speech_model, host.cache, host.may_download)


async def _segment_audio(
    task: TranscodeTask, params: SpeechParams, whole: StoredFile | None, number: int
) -> bytes:
    start, end = segment_starts(task.job.timeline.seconds)[number : number + 2]
    if whole:
        first, stop = (round(time * SAMPLE_RATE) * _SAMPLE_BYTES for time in (start, end))
        return await task.context.read(whole, first, stop)
    return await anyio.Path(await _decode(task, params.audio, start, end)).read_bytes()


async def _decode(task: TranscodeTask, audio: int, start: float, end: float) -> Path:
    path, samples = task.path(".pcm"), range(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE))
    encoding = AudioEncoding(audio=audio, codec="wav", channels=1, sample_rate=SAMPLE_RATE)
    outputs = [(encoding, samples, ["-ac", "1", "-f", "s16le", str(path)])]
    try:
        async with diagnosing_audio(task, [audio], normalized=False):
            await run_audio_graph(task, outputs, None)
    except AudioFormatChanged:
        await run_audio_graph(task, outputs, None, normalize=True)
    size = (await anyio.Path(path).stat()).st_size
    require(size == len(samples) * _SAMPLE_BYTES, "its audio has the wrong length")
    return path


async def _write(task: TranscodeTask, data: bytes) -> Path:
    await anyio.Path(path := task.path("")).write_bytes(data)
    return path


async def _run(task: TranscodeTask, request: messages.Request) -> Recognized:
    replies: list[Recognized | messages.Failed] = []
    log, logged_tenths = Log(), -1

    def read(line: str) -> bool:
        nonlocal logged_tenths
        reply: messages.Reply = msgspec.json.decode(line, type=messages.Reply)
        if not isinstance(reply, messages.Downloading):
            replies.append(reply)
        elif reply.total:
            task.context.progress(0.9 * reply.bytes / reply.total)
            if (tenths := 10 * reply.bytes // reply.total) > logged_tenths:
                logged_tenths, name, size = tenths, request.model.name, reply.total / 1e6
                logger.info("Downloading {}: {}% of {:.0f} MB", name, tenths * 10, size)
        return True

    variables = _VARIABLES | python_variables()
    if isinstance(request, messages.Fetch):  # It needs the network, and is given no audio.
        hub = {k: v for k, v in os.environ.items() if k.upper().startswith(_HUB_VARIABLES)}
        # Not in the scratch folder, where a decoder could have left a library for it to load.
        runner = replace(task.runner, variables=variables | hub, is_confined=False, directory=None)
    else:
        files = await run_sync(cache.model_files, request.model)
        runner = replace(task.runner, variables=variables, readable=files)
    argument = msgspec.json.encode(request).decode()
    command = [*await python_command("transcoder.speech"), argument]
    task.context.record(shlex.join(command), "")
    try:
        await runner.run(command, read, log, _TIMEOUT_FACTOR)
    finally:
        task.context.record(shlex.join(command), str(log))
    if not replies:
        raise AttemptFailed("speech_failed", "Speech recognition stopped with an error.")
    if isinstance(reply := replies[-1], messages.Failed):
        raise (JobFailed if reply.is_final else AttemptFailed)(reply.code, reply.reason)
    return reply
