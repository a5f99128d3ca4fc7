"""Why an unfinished job is not running: its `waitingFor`, and the same in plain words."""

from collections.abc import Sequence

from transcoder.domain.tasks import QueueState
from transcoder.domain.workers import Worker

_REASONS = {
    "turn": "Waiting for its turn",
    "retry": "Waiting to retry",
    "worker": "Waiting for a worker",
    "unknown": "Waiting, with no way to tell whether a worker is running",
}
_WORKER_WITH = {
    "encoder": "the encoder {}",
    "recipe": "the FFmpeg build that began the job",
    "speech": "speech recognition",
}


def waiting_for(tasks: QueueState, workers: Sequence[Worker] | None) -> str | None:
    """`workers` is None while their heartbeats cannot be read."""
    if tasks.is_running:
        return None
    if not tasks.is_due:
        return "retry" if tasks.next_retry_at else None
    if workers is None:
        return "unknown"
    lacking = [set(tasks.needs).difference(w.capabilities) for w in workers if w.taking_work]
    if not lacking:
        return "worker"
    nearest = min(lacking, key=len)
    return f"capability {' '.join(sorted(nearest))}" if nearest else "turn"


def waiting_reason(waiting_for: str) -> str:
    cause, _, lacking = waiting_for.partition(" ")
    if cause in _REASONS:
        return _REASONS[cause]
    wanted = []
    for capability in lacking.split():
        kind, _, name = capability.partition(":")
        if kind == "type":  # A worker that lacks the job type lacks all else because of that.
            return f"Waiting for a worker that can run {name} jobs"
        wanted.append(_WORKER_WITH[kind].format(name) if kind in _WORKER_WITH else capability)
    return f"Waiting for a worker with {', '.join(wanted)}"
