"""What is counted for Prometheus. The counts live in Redis, so that they cover every process."""

from bisect import bisect_left

from msgspec import Struct


class Counter(Struct, frozen=True):
    name: str
    help: str
    labels: tuple[str, ...]

    def count(self, *labels: str) -> list["Increment"]:
        return [Increment((self.name, "total", *labels), 1)]


class Histogram(Struct, frozen=True):
    name: str
    help: str
    labels: tuple[str, ...]
    bounds: tuple[float, ...]

    def observe(self, value: float, *labels: str) -> list["Increment"]:
        bucket = bisect_left(self.bounds, value)
        bound = str(self.bounds[bucket]) if bucket < len(self.bounds) else "+Inf"
        return [
            Increment((self.name, bound, *labels), 1),
            Increment((self.name, "sum", *labels), value),
        ]


Series = tuple[str, ...]  # The metric's name, which of its numbers, and its labels' values.


class Increment(Struct, frozen=True):
    series: Series
    amount: float


class Backlog(Struct, frozen=True):
    """The current queue and webhook backlog."""

    jobs: list[tuple[str, str, int]]  # Status, type and count, of unfinished and dead jobs.
    due: list[tuple[str, int, float]]  # Priority, jobs with a task that could start, longest wait.
    webhooks: int
    oldest_webhook_seconds: float


_SECONDS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600)

JOBS_ENDED = Counter(
    "transcoder_jobs_ended", "Jobs that reached a final state.", ("job_type", "status", "code")
)
ATTEMPTS_ENDED = Counter(
    "transcoder_attempts_ended", "Runs of a task, by outcome.", ("job_type", "outcome")
)
WEBHOOK_ATTEMPTS = Counter(
    "transcoder_webhook_attempts", "Tries at delivering a webhook.", ("outcome",)
)
JOB_WAIT = Histogram(
    "transcoder_job_wait_seconds", "From submit to first start.", ("job_type",), _SECONDS
)
JOB_DURATION = Histogram(
    "transcoder_job_duration_seconds", "From first start to completion.", ("job_type",), _SECONDS
)
ENCODE_SPEED = Histogram(
    "transcoder_encode_speed",
    "Seconds of media for each second that a job ran.",
    ("job_type",),
    (0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 256),
)
ALL = (JOBS_ENDED, ATTEMPTS_ENDED, WEBHOOK_ATTEMPTS, JOB_WAIT, JOB_DURATION, ENCODE_SPEED)
