"""The request that the speech process takes as its argument, and the lines that it prints."""

from msgspec import Struct

SAMPLE_RATE = 16_000  # Audio files are raw, mono and 16-bit, at this rate.


class Model(Struct, frozen=True):
    name: str  # On the hub, or an absolute path.
    cache: str
    may_download: bool = True

    @property
    def label(self) -> str:
        """Callers see a folder's name, and not where the worker keeps it."""
        return self.name.rpartition("/")[2] if self.name.startswith("/") else self.name


class Fetch(Struct, frozen=True, tag=True):
    """Downloads and converts the model. The other requests need that to have been done."""

    model: Model


class DetectLanguage(Struct, frozen=True, tag=True):
    model: Model
    threads: int
    samples: tuple[str, ...]


class Transcribe(Struct, frozen=True, tag=True):
    """Transcribes from the quietest moment of `first_cut` to that of `last_cut`."""

    model: Model
    threads: int
    audio: str
    first_cut: tuple[float, float]  # Seconds into `audio`.
    last_cut: tuple[float, float]
    language: str | None = None
    vocabulary: str = ""


class Downloading(Struct, frozen=True, tag=True):
    bytes: int
    total: int


class Failed(Struct, frozen=True, tag=True):
    code: str
    reason: str
    is_final: bool  # The request is at fault, so no retry can help.


class Recognized(Struct, frozen=True, tag=True):
    language: str | None = None  # None if there was no speech.
    start: float = 0
    end: float = 0
    words: list[tuple[str, float, float, float]] = []  # Text, start, end and probability.
    vocabulary_fits: bool = True


Request = Fetch | DetectLanguage | Transcribe
Reply = Downloading | Failed | Recognized
