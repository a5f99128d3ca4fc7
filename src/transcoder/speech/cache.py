"""Where a model is kept once it is ready to load. Imports none of the speech libraries."""

import hashlib
import re
from pathlib import Path

from transcoder.speech.messages import Model

CONVERTED, WEIGHTS = "model.bin", "model.safetensors"


def named_model(setting: str, cache: Path, may_download: bool) -> Model:
    """A folder that exists comes before a model of that name on the hub."""
    folder = Path(setting).expanduser()
    is_folder = folder.is_dir() or setting.startswith(("/", ".", "~"))
    name = str(folder.absolute()) if is_folder else setting
    return Model(name, str(cache.absolute()), may_download)


def is_ready(model: Model) -> bool:
    return (ready_folder(model) / CONVERTED).exists()


def model_files(model: Model) -> tuple[Path, ...]:
    """With each file too, since those in the hub's own cache are links to another folder."""
    folder = ready_folder(model)
    return folder, *folder.glob("*")


def ready_folder(model: Model) -> Path:
    """It holds `CONVERTED` if the model is ready."""
    name, source = model.name, Path(model.name)
    if source.is_absolute():
        if (source / CONVERTED).exists() or not (source / WEIGHTS).exists():
            return source
        found = (source / WEIGHTS).stat()
        version = hashlib.sha256(f"{source} {found.st_size} {found.st_mtime_ns}".encode())
        name = f"{source.name}-{version.hexdigest()[:12]}"
    return Path(model.cache, "speech", re.sub(r"[^\w.-]", "--", name))
