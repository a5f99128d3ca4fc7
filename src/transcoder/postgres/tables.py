"""The tables as they are today. Constraints and indexes are in `migrations/`.

A test holds these declarations to the migrated schema.
"""

from piccolo.columns import (
    JSON,
    UUID,
    Array,
    BigInt,
    Boolean,
    DoublePrecision,
    Integer,
    Text,
    Timestamptz,
)
from piccolo.table import Table

from transcoder.postgres.engine import ENGINE


class Facts(Table, db=ENGINE):
    name = Text(primary_key=True)
    value = Text()


class ApiKeys(Table, db=ENGINE):
    id = UUID(primary_key=True)
    name = Text()
    hint = Text()
    hash = Text()
    scopes = Array(Text())
    requests_per_minute = Integer(null=True, default=None)
    max_waiting_jobs = Integer(null=True, default=None)
    created_at = Timestamptz()
    revoked_at = Timestamptz(null=True, default=None)


class Sources(Table, db=ENGINE):
    id = UUID(primary_key=True)
    state = Text()
    owner_id = UUID(null=True, default=None)
    filename = Text(null=True, default=None)
    key = Text(null=True, default=None)
    bytes = BigInt(null=True, default=None)
    sha256 = Text(null=True, default=None)
    url = Text(null=True, default=None)
    expires_at = Timestamptz(null=True, default=None)
    created_at = Timestamptz()
    is_stale = Boolean()


class Uploads(Table, db=ENGINE):
    source_id = UUID(primary_key=True)
    length = BigInt()
    received = BigInt()
    metadata = Text(null=True, default=None)


class Pieces(Table, db=ENGINE):
    key = Text(primary_key=True)
    source_id = UUID()
    start = BigInt()
    bytes = BigInt()


class Jobs(Table, db=ENGINE):
    id = UUID(primary_key=True)
    number = BigInt()
    job_type = Text()
    payload = JSON()
    request = JSON()
    plan = JSON(null=True, default=None)
    priority = Text()
    max_retries = Integer()
    external_id = Text(null=True, default=None)
    metadata = JSON(null=True, default=None)
    webhook_url = Text(null=True, default=None)
    ttl_seconds = Integer(null=True, default=None)
    owner_id = UUID(null=True, default=None)
    idempotency_key = Text(null=True, default=None)
    fingerprint = Text(null=True, default=None)
    source_id = UUID(null=True, default=None)
    filename = Text(null=True, default=None)
    status = Text()
    phase = Text()
    progress = DoublePrecision()
    run = Integer()
    replans = Integer()
    retry_count = Integer()
    playback_path = Text(null=True, default=None)
    counters = JSON()
    failure_code = Text(null=True, default=None)
    failure_reason = Text(null=True, default=None)
    result = JSON(null=True, default=None)
    created_at = Timestamptz()
    queued_at = Timestamptz()
    started_at = Timestamptz(null=True, default=None)
    finished_at = Timestamptz(null=True, default=None)
    updated_at = Timestamptz()
    expires_at = Timestamptz(null=True, default=None)
    results_removed_at = Timestamptz(null=True, default=None)
    deleted_at = Timestamptz(null=True, default=None)


class Tasks(Table, db=ENGINE):
    id = BigInt(primary_key=True)
    job_id = UUID()
    stage = Integer()
    seq = Integer()
    kind = Text()
    phase = Text()
    params = Text()
    needs = Array(Text())
    weight = DoublePrecision()
    priority = Text()
    queued_at = Timestamptz()
    state = Text()
    run_at = Timestamptz(null=True, default=None)
    attempt_id = UUID(null=True, default=None)
    lease_until = Timestamptz(null=True, default=None)
    failures = Integer()
    crashes = Integer()
    result = Text(null=True, default=None)


class Attempts(Table, db=ENGINE):
    id = UUID(primary_key=True)
    job_id = UUID()
    stage = Integer()
    seq = Integer()
    kind = Text()
    worker_id = Text()
    started_at = Timestamptz()
    finished_at = Timestamptz(null=True, default=None)
    outcome = Text(null=True, default=None)
    failure_code = Text(null=True, default=None)
    failure_reason = Text(null=True, default=None)
    command = Text(null=True, default=None)
    log = Text(null=True, default=None)
    has_files = Boolean()
    sweep_at = Timestamptz(null=True, default=None)
    quiet_at = Timestamptz(null=True, default=None)
    is_stale = Boolean()


class Tombstones(Table, db=ENGINE):
    id = UUID(primary_key=True)
    created_at = Timestamptz()


class Files(Table, db=ENGINE):
    id = BigInt(primary_key=True)
    job_id = UUID()
    path = Text()
    content_type = Text()
    key = Text(null=True, default=None)
    bytes = BigInt(null=True, default=None)
    text = Text(null=True, default=None)
    is_preview = Boolean()


class Deliveries(Table, db=ENGINE):
    id = UUID(primary_key=True)
    job_id = UUID()
    event = Text()
    url = Text()
    receiver = Text()
    body = Text()
    state = Text()
    tries = Integer()
    attempts = JSON()
    next_attempt_at = Timestamptz(null=True, default=None)
    created_at = Timestamptz()
