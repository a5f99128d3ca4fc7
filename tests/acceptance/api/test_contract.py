"""The service does what its OpenAPI document says, and that stays what it said."""

import json
import os
import subprocess
import sys

from tests.support.contract import breaking_changes
from tests.support.internals import sql
from tests.support.reference import SCHEMA, served_schema
from transcoder.api.uploads import tus

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)


def test_the_schema_is_compatible_with_the_committed_copy(cluster):
    committed, served = json.loads(SCHEMA.read_text()), served_schema(cluster)

    assert list(breaking_changes(committed, served)) == []
    assert served == committed, "run: python -m tests.support.reference"


def test_schemathesis_finds_no_error_and_no_departure_from_the_schema(cluster, small_clip):
    service = cluster.serve(0, api_key="secret")
    worker = cluster.worker()
    done = service.complete(service.submit(small_clip))
    # Generated requests may name any URL, and nothing may call it: no worker, and no webhooks.
    worker.stop()
    sql(cluster, "CREATE RULE dropped AS ON INSERT TO deliveries DO INSTEAD NOTHING")
    spare = service.submit(small_clip)
    (cluster.folder / "schemathesis.toml").write_text(
        f'[parameters]\n"path.id" = "{done["id"]}"\n"path.path" = "video.mp4"\n'
        '[[operations]]\ninclude-operation-id = ["deleteJob", "cancelJob", "retryJob"]\n'
        f'parameters = {{ "path.id" = "{spare["id"]}" }}\n'
    )

    (cluster.folder / "hooks.py").write_text(
        "import schemathesis\n"
        f"schemathesis.serializer.alias({tus.BYTES!r}, 'application/octet-stream')"
    )

    run = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json"),
            *("--header", "Authorization: Bearer secret", "--checks", CHECKS),
            *("--phases", "examples,coverage,fuzzing", "--max-examples", "12", "--seed", "1"),
            # A bulk change would take the job that the other routes are tried on.
            *("--exclude-path-regex", "/events$|^/api/jobs/(cancel|delete)$"),
            *("--generation-database", "none"),
            *("--suppress-health-check", "all", "--no-color"),
        ],
        cwd=cluster.folder,
        env=os.environ | {"SCHEMATHESIS_HOOKS": "hooks"},
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stdout[-8000:] + run.stderr[-2000:]
    assert '"level":"error"' not in service.log
