"""`transcoder.plugin`, as a plug-in's author and a client meet it."""

import ast
from pathlib import Path

import jsonschema_rs
import msgspec
import pytest

import transcoder
from tests.support.service import Cluster, register_plugins
from transcoder.plugin import job_type

SAMPLES = {
    name: f"tests.acceptance.plugins.samples:{name}"
    for name in ("shout", "squares", "answer", "notes", "tones")
}


@pytest.fixture(scope="module")
def api(tmp_path_factory, migrated):
    folder = tmp_path_factory.mktemp("plugins")
    with Cluster(
        folder, PYTHONPATH=register_plugins(folder / "samples", **SAMPLES), template=migrated
    ) as cluster:
        yield cluster.serve(retry_delay=0.05)


def test_one_function_reads_its_input_and_publishes_a_file(api, tmp_path):
    (tmp_path / "a.txt").write_text("héllo")
    job = api.complete(api.submit(tmp_path / "a.txt", jobType="shout", payload={"suffix": "?"}))
    (output,) = job["result"]["outputs"]
    assert (job["result"]["characters"], output["path"], output["bytes"]) == (5, "loud.txt", 7)
    reply = api.http.get(output["url"])
    assert (reply.text, reply.headers["Content-Type"]) == ("HÉLLO?", "text/plain; charset=utf-8")


def test_the_documented_error_fails_a_job_for_good(api, tmp_path):
    (tmp_path / "a.bin").write_bytes(b"\xff\xfe")
    job = api.wait(api.submit(tmp_path / "a.bin", jobType="shout"))
    assert (job["status"], job["failureCode"], job["retryCount"]) == ("FAILED", "not_text", 0)
    assert job["failureReason"] == "The file is not UTF-8 text."


def test_a_plan_runs_its_steps_and_joins_their_results_and_files(api, tmp_path):
    job = api.complete(api.submit(jobType="squares", payload={"count": 3}))
    assert (job["result"]["total"], job["result"]["note"]) == (14, "planned once")
    paths = [output["path"] for output in job["result"]["outputs"]]
    assert paths == ["last.txt", "plan.bin", *(f"squares/{n}.txt" for n in (1, 2, 3))]
    assert api.download(job, tmp_path / "first").read_text() == "9"
    assert api.download(job, tmp_path / "part", "squares/2.txt").read_text() == "4"
    assert api.download(job, tmp_path / "plan", "plan.bin").read_bytes() == b"\0"


def test_a_step_runs_ffmpeg_counts_and_publishes_early(api, tmp_path):
    job = api.submit(jobType="tones", payload={"wait_for": str(tmp_path / "go")})
    api.wait(job, lambda state: state["counters"] == {"tones": 1})
    early = api.download(job, tmp_path / "early.wav", "tone.wav")
    assert api.http.get(f"/api/jobs/{job['id']}/files/notes.txt").status_code == 409
    (tmp_path / "go").touch()
    done = api.complete(job)
    assert (done["counters"], done["result"]["sizes"]) == ({"tones": 2}, [early.stat().st_size])
    assert any("sine=d=1" in (attempt["command"] or "") for attempt in api.attempts(job))


def test_only_a_later_stage_may_replace_a_published_file(api, tmp_path):
    replaced = api.complete(api.submit(jobType="notes", payload={"stages": [2, 1]}))
    assert api.download(replaced, tmp_path / "note").read_text() == "2"
    clash = api.wait(api.submit(jobType="notes", payload={"stages": [1, 2, 1]}))
    assert (clash["status"], clash["failureCode"]) == ("FAILED", "duplicate_output")


@pytest.mark.parametrize(
    ("value", "result"),
    [({"a": [1]}, {"a": [1]}), ([1], {"value": [1]}), (0, {"value": 0}), (None, {})],
)
def test_any_json_value_can_be_a_result(api, value, result):
    job = api.complete(api.submit(jobType="answer", payload={"value": value}))
    assert job["result"] == result | {"outputs": []}


@pytest.mark.parametrize(
    ("payload", "cause"),
    [({"publish_as": "../a"}, "cannot name a file"), ({"value": {"outputs": 1}}, "`outputs`")],
)
def test_any_other_error_is_retried_and_its_traceback_kept(api, payload, cause):
    job = api.wait(api.submit(jobType="answer", payload=payload, maxRetries=1))
    assert job["status"] == "DEAD_LETTER"
    assert [cause in attempt["log"] for attempt in api.attempts(job)] == [True, True]


@pytest.mark.parametrize(
    ("payload", "named"),
    [({}, "count"), ({"count": "3"}, "count"), ({"count": 1, "cuont": 1}, "cuont")],
)
def test_a_payload_is_validated_at_submit(api, payload, named):
    reply = api.post_job(jobType="squares", payload=payload).json()
    assert (reply["code"], named in reply["data"]) == ("invalid_payload", True)


def test_every_type_is_listed_with_a_schema_that_judges_payloads(api):
    types = {each["name"]: each for each in api.call("GET", "/api/job-types")}
    assert types.keys() == {"transcode", "ocr", *SAMPLES}
    assert types["shout"]["description"] == "Turns a text file into capitals."
    assert (types["shout"]["takesInput"], types["squares"]["takesInput"]) == (True, False)
    source = {"input": {"url": "https://example.com/a"}}
    for name, good, bad in (
        ("transcode", source | {"outputs": [{"kind": "poster"}]}, {"outputs": [{"kind": "x"}]}),
        ("ocr", source | {"languages": ["deu"], "pages": "2-"}, {"input": {"path": "a"}}),
        ("squares", {"count": 1}, {"count": 1} | source),
        ("answer", {"branches": [{"branches": []}]}, {"branches": [{"branches": 1}]}),
    ):
        validator = jsonschema_rs.validator_for(types[name]["schema"])
        assert (validator.is_valid(good), validator.is_valid(bad)) == (True, False), name


def test_a_plug_in_that_cannot_be_loaded_is_named_at_start(cluster, tmp_path):
    path = register_plugins(tmp_path / "broken", bad="tests.acceptance.plugins.samples:square")
    done = cluster.run("worker", PYTHONPATH=path)
    assert done.returncode != 0
    assert "samples:square is not a job type" in done.stderr


def test_mistakes_in_a_definition_are_reported_at_import():
    payload = msgspec.defstruct("Payload", [("input", str)])
    with pytest.raises(ValueError, match="cannot name a job type"):
        job_type("Two words", payload)
    with pytest.raises(TypeError, match=r"msgspec\.Struct"):
        job_type("a", dict)
    with pytest.raises(TypeError, match="the queue's field"):
        job_type("a", payload)
    with pytest.raises(TypeError, match="async def"):
        job_type("a", payload, takes_input=False)(lambda context: None)


def test_the_queue_the_worker_and_the_api_never_branch_on_a_types_name():
    root = Path(transcoder.__file__).parent
    for package in ("api", "app", "broker", "domain", "postgres", "worker"):
        for path in (root / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Compare | ast.MatchValue | ast.Subscript):
                    texts = {
                        each.value for each in ast.walk(node) if isinstance(each, ast.Constant)
                    }
                    assert not texts & {"transcode", "ocr", "email"}, f"{path}:{node.lineno}"
