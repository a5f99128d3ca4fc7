"""Whether transcripts can be made."""

from pathlib import Path

from transcoder import speech
from transcoder.cli.diagnostics.finding import Finding
from transcoder.cli.environment import load
from transcoder.cli.runtime import Runtime
from transcoder.jobtypes import transcode
from transcoder.speech import cache


async def check_speech(runtime: Runtime) -> Finding:
    settings = load(transcode.Settings)
    if not settings.speech:
        return "note", "TRANSCODER_SPEECH is off, so transcripts are left to other workers."
    if not speech.is_installed():
        return "note", "Not installed. For transcripts, install Transcoder with its `speech` extra."
    model = cache.named_model(settings.speech_model, runtime.host.cache, runtime.host.may_download)
    if cache.is_ready(model):
        return "ok", f"{model.label} at {cache.ready_folder(model)}"
    if cache.ready_folder(model) == Path(model.name):
        return "broken", f"{model.name} holds no Whisper model: correct TRANSCODER_SPEECH_MODEL."
    if not (model.may_download or Path(model.name).is_absolute()):
        return "note", f"{model.name} is not in the cache, and TRANSCODER_AUTO_INSTALL is off."
    return "note", f"The first transcript fetches {model.name}."
