"""The service does what its OpenAPI document says, and that stays what it said."""

import json
import os
import subprocess
import sys

import jsonschema_rs

from tests.integration.ocr.documents import CARD, Writer
from tests.support import speech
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


def test_a_generated_client_can_send_a_form_s_other_fields_as_files():
    body = json.loads(SCHEMA.read_text())["paths"]["/api/jobs"]["post"]["requestBody"]
    form = body["content"]["multipart/form-data"]["schema"]

    assert form["additionalProperties"]["format"] == "binary"


def test_the_result_of_each_job_type_and_kind_of_output_fits_the_schema(cluster, tmp_path):
    service = cluster.serve(speech_model=speech.model_folder())
    components = service.http.get("/openapi.json").json()["components"]
    validator = jsonschema_rs.validator_for(
        {"$ref": "#/components/schemas/JobDocument", "components": components}
    )
    (cues := tmp_path / "cues.srt").write_text("1\n00:00:00,500 --> 00:00:01,500\nHello\n")
    outputs = [
        *({"kind": kind} for kind in ("video", "hls", "audio", "poster", "sprites", "preview")),
        {"kind": "subtitles", "input": {"jobId": service.submit(cues, jobType="echo")["id"]}},
        {"kind": "chapters", "chapters": [{"start": 0, "title": "Opening"}]},
        {"kind": "transcript", "language": "en"},
    ]
    payload = {"clips": [{"end": 2}, {"start": 3, "end": 4}], "outputs": outputs}
    letter = Writer(tmp_path / "letter.pdf", CARD).text("Dear reader").save().path
    jobs = [
        service.submit(speech.talk_video(tmp_path / "talk.mp4"), payload=payload),
        service.submit(letter, jobType="ocr"),
        service.submit(cues, jobType="echo"),
    ]

    video, document, _ = done = [service.complete(job) for job in jobs]

    assert [error.message for job in done for error in validator.iter_errors(job)] == []
    assert {each["kind"] for each in video["result"]["outputs"]} == {o["kind"] for o in outputs}
    assert document["result"]["source"] == {"format": "pdf", "pages": 1}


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
