"""Downloads a Whisper model once, and converts it to CTranslate2's format."""

import fcntl
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from transcoder.domain.errors import AttemptFailed, is_disk_full
from transcoder.speech.cache import CONVERTED, WEIGHTS, ready_folder
from transcoder.speech.messages import Model

Progress = Callable[[int, int], None]

_COMMON_FILES = ("config.json", "tokenizer.json", "preprocessor_config.json")
_CONVERTED_FILES = (*_COMMON_FILES, "vocabulary.json", "vocabulary.txt", CONVERTED)
_ORIGINAL_FILES = (*_COMMON_FILES, "generation_config.json", WEIGHTS)
_REPORT_SECONDS = 0.5


def ensure(model: Model, progress: Progress) -> Path:
    """The folder to load. It appears whole or not at all, and one process at a time makes it."""
    ready, source = ready_folder(model), Path(model.name)
    if (ready / CONVERTED).exists():
        return ready
    if ready == source:
        raise _unavailable(model, f"is no folder with a {WEIGHTS} or a {CONVERTED}")
    if not (source.is_absolute() or model.may_download):
        raise _unavailable(model, "is not in the cache, and TRANSCODER_AUTO_INSTALL is off")
    ready.parent.mkdir(parents=True, exist_ok=True)
    downloaded, staged = Path(f"{ready}.download"), Path(f"{ready}.new")
    with Path(f"{ready}.lock").open("w") as lock:
        while not _try_lock(lock.fileno()):
            progress(0, 0)  # Or the wait for another task's download would count as a stall.
            time.sleep(_REPORT_SECONDS)
        if (ready / CONVERTED).exists():
            return ready
        if not source.is_absolute():
            _download(model, source := downloaded, progress)
        shutil.rmtree(staged, ignore_errors=True)
        if (source / CONVERTED).exists():
            source.rename(staged)
        else:
            _convert(model, source, staged)
        shutil.rmtree(ready, ignore_errors=True)
        staged.rename(ready)
        shutil.rmtree(downloaded, ignore_errors=True)
    return ready


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _download(model: Model, folder: Path, progress: Progress) -> None:
    # Imported here, since every task starts this process and few of them download.
    from huggingface_hub import hf_hub_download, model_info
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(**options | {"disable": False, "mininterval": _REPORT_SECONDS})

        def display(self, *_: Any, **__: Any) -> None:
            progress(int(self.n), int(self.total or 0))

    try:
        info = model_info(model.name, timeout=30)
        offered = {file.rfilename for file in info.siblings or ()}
        if not {CONVERTED, WEIGHTS} & offered:
            raise _unavailable(model, f"has no {WEIGHTS} or {CONVERTED} on the hub")
        for name in _CONVERTED_FILES if CONVERTED in offered else _ORIGINAL_FILES:
            if name in offered:
                bar = Bar if name in (CONVERTED, WEIGHTS) else None
                hf_hub_download(
                    model.name, name, revision=info.sha, local_dir=folder, tqdm_class=bar
                )
    except AttemptFailed:
        raise
    except Exception as error:  # The hub's client raises its own errors, HTTP's and the system's.
        raise _unavailable(model, f"could not be downloaded ({_cause(error)})") from error


def _convert(model: Model, source: Path, target: Path) -> None:
    from transcoder.speech.conversion import convert

    try:
        convert(source, target)
    except Exception as error:
        if not Path(model.name).is_absolute():
            shutil.rmtree(source)  # The next attempt must not find the same damaged files.
        raise _unavailable(model, f"could not be converted ({_cause(error)})") from error


def _cause(error: Exception) -> str:
    """Not its text, which may hold a proxy's password or a signed URL."""
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"the hub answered {status}"
    return "the disk is full" if is_disk_full(error) else type(error).__name__


def _unavailable(model: Model, fault: str) -> AttemptFailed:
    return AttemptFailed(
        "model_unavailable",
        f"The speech model {model.label} {fault}. Check TRANSCODER_SPEECH_MODEL.",
    )
