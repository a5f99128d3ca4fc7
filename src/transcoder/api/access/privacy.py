"""Removes host names and server paths from what a customer's key is shown."""

import hashlib

from msgspec.structs import replace

from transcoder.domain.access import Caller, Scope
from transcoder.domain.tasks import Attempt
from transcoder.domain.workers import Worker

_UNFIT = "The worker has a problem. An admin can see which."


def attempt_for(caller: Caller, attempt: Attempt) -> Attempt:
    if caller.has_scope(Scope.METRICS):
        return attempt
    reason = _UNFIT if attempt.failure_code == "worker_unfit" else attempt.failure_reason
    return replace(
        attempt, worker_id=_alias(attempt.worker_id), failure_reason=reason, command=None, log=None
    )


def worker_for(caller: Caller, worker: Worker) -> Worker:
    if not caller.has_scope(Scope.ADMIN):
        worker = replace(worker, running=[])  # They are of any account.
    if caller.has_scope(Scope.METRICS):
        return worker
    return replace(worker, id=_alias(worker.id), host="", problem=worker.problem and _UNFIT)


def _alias(worker_id: str) -> str:
    """A worker's id begins with its host's name."""
    return f"worker-{hashlib.sha256(worker_id.encode()).hexdigest()[:8]}"
