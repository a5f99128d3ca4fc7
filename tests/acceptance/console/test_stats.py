"""`GET /api/stats`."""

import json

import pytest

from tests.support.internals import sql

_ADD = """
WITH added AS (
INSERT INTO jobs (id, job_type, payload, request, priority, max_retries, owner_id, status,
    failure_code, failure_reason, progress, result, queued_at, started_at, finished_at)
SELECT gen_random_uuid(), 'past', '{}', '{}', 'normal', 3, $1::text::uuid, $2::text, $3::text,
    'Reason ' || n, CASE WHEN $2 = 'COMPLETED' THEN 100 ELSE 0 END,
    CASE WHEN $2 = 'COMPLETED' THEN '{"outputs": []}'::json END,
    now() - $4 * interval '1 hour', now() - $5 * interval '1 hour',
    now() - $6 * interval '1 hour' - n * $8 * interval '1 second'
FROM generate_series(1, $7) AS n ORDER BY n RETURNING *
) INSERT INTO history
SELECT account_key(owner_id), id, queued_at, finished_at, status FROM added
WHERE finished_at IS NOT NULL
UNION ALL SELECT account_key(owner_id), id, started_at, finished_at, NULL FROM added
WHERE finished_at > started_at
"""


def add(cluster, status, *hours_ago, count=1, code=None, owner=None, apart=0):
    """Jobs that were queued, began and ended so many hours ago."""
    sql(cluster, _ADD, owner, status, code, *(*hours_ago, None, None)[:3], count, apart)


def counts(stats):
    return {each["status"]: each["count"] for each in stats["counts"] if each["count"]}


def runs(steps, field):
    """A series without its repeats."""
    values = [step[field] for step in steps]
    return [value for at, value in enumerate(values) if values[at - 1 : at] != [value]]


def test_the_figures_follow_each_job_and_keep_to_the_callers_own(cluster):
    service = cluster.serve(0, api_key="operator")
    made = json.loads(cluster.run("keys", "create", "--json").stdout)
    add(cluster, "COMPLETED", 100, 99, 98)  # Before the history begins.
    add(cluster, "COMPLETED", 100, 50, 40, count=3)
    add(cluster, "CANCELLED", 36, None, 32)
    add(cluster, "DEAD_LETTER", 28, 24, 20, count=2, code="encoder_failed")
    add(cluster, "DEAD_LETTER", 28, 24, 20, code="worker_lost", owner=made["accountId"])
    add(cluster, "QUEUED", 10, 90)  # Retried by hand, long after it first began.
    add(cluster, "PROCESSING", 10, 5)  # Between two of its tasks, so it holds no slot.

    stats = service.call("GET", "/api/stats?minutes=3600")
    assert counts(stats) == {
        "QUEUED": 1,
        "PROCESSING": 1,
        "COMPLETED": 4,
        "DEAD_LETTER": 3,
        "CANCELLED": 1,
    }
    steps = stats["history"]["steps"]
    assert (len(steps), stats["history"]["stepSeconds"]) == (60, 3600)
    assert runs(steps, "waiting") == [3, 0, 1, 0, 3, 0, 2]
    assert runs(steps, "running") == [0, 3, 0, 3, 0]
    for field, count in (("completed", 3), ("cancelled", 1), ("failed", 3)):
        assert runs(steps, field) == [0, count, 0]
    causes = [(c["failureCode"], c["count"], c["failureReason"]) for c in stats["deadLetters"]]
    assert causes == [("encoder_failed", 2, "Reason 2"), ("worker_lost", 1, "Reason 1")]

    headers = {"Authorization": f"Bearer {made['key']}"}
    own = service.call("GET", "/api/stats?minutes=3600", headers=headers)
    assert counts(own) == {"DEAD_LETTER": 1}
    assert runs(own["history"]["steps"], "waiting") == [0, 1, 0]
    assert [cause["failureCode"] for cause in own["deadLetters"]] == ["worker_lost"]

    for query in ("minutes=0", "minutes=soon", "hours=1"):
        service.call("GET", f"/api/stats?{query}", expect=400)

    # A job a second for seven hours is more than one reading takes in, so it covers less time.
    add(cluster, "COMPLETED", 9, 8, 0, count=25_000, apart=1)
    busy = service.call("GET", "/api/stats?minutes=3600")["history"]
    assert busy["stepSeconds"] == pytest.approx(20_000 / 60, rel=0.01)
    for step in busy["steps"][:-1]:
        assert step["completed"] == pytest.approx(busy["stepSeconds"], abs=1.5)
