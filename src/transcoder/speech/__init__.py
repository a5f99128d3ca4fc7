"""Speech recognition with faster-whisper, which runs as `python -m transcoder.speech`.

The service imports only `messages`, `cache` and `languages`. The rest needs the `speech` extra.
"""

from importlib.util import find_spec

CAPABILITY = "speech"


def is_installed() -> bool:
    return all(find_spec(name) for name in ("faster_whisper", "safetensors"))
