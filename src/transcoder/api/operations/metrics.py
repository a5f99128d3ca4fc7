"""`/metrics`. Any one `serve` reports the whole cluster."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from litestar import Response, get
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from transcoder.api.access.guard import METRICS
from transcoder.api.http.errors import errors
from transcoder.api.state import Request, api_of, services_of
from transcoder.app.backups.create import last_backup
from transcoder.domain import metrics
from transcoder.domain.errors import Unavailable
from transcoder.domain.jobs import Priority
from transcoder.domain.scaling import Load, load_of
from transcoder.domain.workers import Worker
from transcoder.storage.marker import has_marker

_TEXT = "text/plain; version=0.0.4"


@dataclass
class _Snapshot(Collector):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


@get("/metrics", opt=METRICS, media_type="text/plain", responses=errors())
async def get_metrics(request: Request) -> Response[str]:
    """Show metrics for Prometheus. A part that is down has `transcoder_up` 0 and no series."""
    services = services_of(request)
    families: list[Metric] = []
    up = {("postgres",): 0, ("redis",): 0, ("storage",): 0}
    workers: list[Worker] = []
    with suppress(Unavailable):
        workers = await services.broker.heartbeats.alive()
        families += _workers(workers)
        families += _counted(await services.broker.counts())
        up["redis",] = 1
    with suppress(Unavailable):
        async with services.db.autocommit() as work:
            families += _backlog(await work.stats.backlog(), list(services.types))
            families += _load(load_of(await work.queue.task_counts(), workers))
            if taken_at := await last_backup(work):
                help, seconds = "When the last backup was taken.", taken_at.timestamp()
                families.append(_gauge("last_backup_timestamp_seconds", help, [], {(): seconds}))
        up["postgres",] = 1
    with suppress(Unavailable):
        if (free := await services.storage.free_bytes()) is not None:
            families.append(_gauge("storage_free_bytes", "Space left in storage.", [], {(): free}))
        up["storage",] = await has_marker(services.storage, api_of(request).store_id)
    families.append(_gauge("up", "Whether a part answers.", ["part"], up))
    return Response(generate_latest(_Snapshot(families)).decode(), media_type=_TEXT)


def _backlog(backlog: metrics.Backlog, types: Sequence[str]) -> Iterator[Metric]:
    statuses = ("QUEUED", "PROCESSING", "DEAD_LETTER")
    jobs = {(status, name): 0 for status in statuses for name in types}
    jobs |= {(status, name): count for status, name, count in backlog.jobs}
    yield _gauge("jobs", "Unfinished and dead-lettered jobs.", ["status", "job_type"], jobs)
    nothing = {(priority.value,): 0.0 for priority in Priority}
    depths = nothing | {(priority,): depth for priority, depth, _ in backlog.due}
    yield _gauge("queue_depth", "Jobs with a task that could start now.", ["priority"], depths)
    ages = nothing | {(priority,): age for priority, _, age in backlog.due}
    yield _gauge("queue_oldest_seconds", "The longest wait of such a task.", ["priority"], ages)
    yield _gauge("webhook_backlog", "Events not yet delivered.", [], {(): backlog.webhooks})
    oldest = backlog.oldest_webhook_seconds
    yield _gauge("webhook_oldest_seconds", "The age of the oldest of them.", [], {(): oldest})


def _load(load: Load) -> Iterator[Metric]:
    for name, help, value in (
        ("ready_tasks", "Tasks that one more worker could start now.", load.ready),
        ("running_tasks", "Tasks that a worker holds.", load.running),
        ("unmatched_tasks", "Due tasks that no live worker is able to run.", load.unmatched),
        ("slots_wanted", "Slots that would have work. Scale workers on this.", load.slots_wanted),
    ):
        yield _gauge(name, help, [], {(): value})


def _workers(workers: Sequence[Worker]) -> Iterator[Metric]:
    healthy = sum(worker.healthy for worker in workers)
    counts = {("true",): healthy, ("false",): len(workers) - healthy}
    yield _gauge("workers", "Live workers.", ["healthy"], counts)
    busy = sum(len(worker.running) for worker in workers)
    idle = sum(worker.slots - len(worker.running) for worker in workers if worker.taking_work)
    yield _gauge("slots", "Task slots.", ["state"], {("busy",): busy, ("idle",): idle})


def _counted(counts: Mapping[metrics.Series, float]) -> Iterator[Metric]:
    for measure in metrics.ALL:
        by_labels: dict[tuple[str, ...], dict[str, float]] = {}
        for (name, number, *labels), value in sorted(counts.items()):
            if name == measure.name:
                by_labels.setdefault(tuple(labels), {})[number] = value
        if isinstance(measure, metrics.Counter):
            counter = CounterMetricFamily(measure.name, measure.help, labels=measure.labels)
            for values, numbers in by_labels.items():
                counter.add_metric(values, numbers["total"])
            yield counter
        else:
            histogram = HistogramMetricFamily(measure.name, measure.help, labels=measure.labels)
            bounds = [*map(str, measure.bounds), "+Inf"]
            for values, numbers in by_labels.items():
                totals = accumulate(numbers.get(bound, 0) for bound in bounds)
                buckets = list(zip(bounds, totals, strict=True))
                histogram.add_metric(values, buckets, numbers.get("sum", 0))
            yield histogram


def _gauge(name: str, help: str, labels: Sequence[str], values: Mapping[Any, float]) -> Metric:
    gauge = GaugeMetricFamily(f"transcoder_{name}", help, labels=labels)
    for label_values, value in values.items():
        gauge.add_metric(label_values, value)
    return gauge
