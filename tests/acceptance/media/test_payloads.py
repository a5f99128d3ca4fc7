"""The payload's reference, run against the real service."""

import json
import re

import pytest

from benchmarks.encoding import fuzz, streams
from tests.support.clips import make_clip, probe, run_ffmpeg
from tests.support.service import ROOT
from tests.support.wrappers import wrapper

PAGE = (ROOT / "docs/payloads.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"## `(\w+)`\n\n```json\n(.*?)```", PAGE, re.DOTALL))
KINDS = ["video", "hls", "audio", "poster", "sprites", "preview", "subtitles"]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    (folder / "cues.srt").write_text("1\n00:00:00,500 --> 00:00:01,500\nHello\n")
    plain = make_clip(folder / "plain.mkv", 4, "160x90", 10)
    run_ffmpeg("-i", plain, "-i", folder / "cues.srt", "-c copy", folder / "talk.mkv")
    return folder / "talk.mkv"


@pytest.mark.parametrize("kind", KINDS)
def test_the_example_of_each_kind_runs(service, clip, kind):
    payload = json.loads(EXAMPLES[kind])
    outputs = service.complete(service.submit(clip, payload=payload))["result"]["outputs"]
    assert [output["kind"] for output in outputs] == [wish["kind"] for wish in payload["outputs"]]
    for output in outputs:
        reply = service.http.get(output["url"])
        assert len(reply.content) == output["bytes"]
        assert reply.headers["Content-Type"].startswith(output["contentType"])
        assert output["checks"]
        assert probe(service.url + output["url"])["streams"]


def test_the_example_preset_runs(cluster, clip, tmp_path):
    (tmp_path / "presets.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    service = cluster.serve(presets_file=tmp_path / "presets.toml")
    assert "podcast" in [preset["name"] for preset in service.call("GET", "/api/presets")]
    outputs = service.complete(service.submit(clip, preset="podcast"))["result"]["outputs"]
    assert [output["path"] for output in outputs] == ["audio.opus", "poster.png"]


@pytest.mark.parametrize(
    ("payload", "field"),
    [
        ({"outputs": [{"kind": "hologram"}]}, "outputs[0].kind"),
        ({"outputs": [{"kind": "video", "codec": "divx"}]}, "outputs[0].codec"),
        ({"outputs": [{"kind": "video", "container": "webm"}]}, "outputs[0].container"),
        ({"outputs": [{"kind": "video", "keepHdr": True}]}, "outputs[0].keepHdr"),
        ({"outputs": [{"kind": "video", "args": "-y"}]}, "args"),
        ({"outputs": [{"kind": "video", "name": "../a"}]}, "outputs[0].name"),
        ({"outputs": [{"kind": "video", "name": "a\n"}]}, "outputs[0].name"),
        ({"outputs": [{"kind": "video", "name": "a"}, {"kind": "audio", "name": "A"}]}, "[1].name"),
        ({"outputs": [{"kind": "hls"}, {"kind": "hls"}]}, "outputs[1].kind"),
        ({"outputs": [{"kind": "audio", "codec": "wav", "bitrate": 64_000}]}, "outputs[0].bitrate"),
        ({"outputs": [{"kind": "poster"}] * 33}, "outputs"),
        ({"outputs": []}, "outputs"),
        ({"outputs": [{"kind": "video"}], "preset": "720p"}, "preset"),
        ({"trim": {"start": 2, "end": 1}}, "trim.end"),
        ({"loudness": 3}, "loudness"),
    ],
)
def test_a_request_that_cannot_work_names_its_field(service, clip, payload, field):
    reply = service.post_job(clip, payload=payload)
    assert 400 <= reply.status_code < 500
    assert field in reply.json()["data"]


def test_a_missing_encoder_is_named_in_waiting_for(cluster, clip, tmp_path):
    hide = "if '-encoders' in args: sys.exit(bool(os.system(f'{real} -encoders | grep -v svtav1')))"
    service = cluster.serve(ffmpeg=wrapper(tmp_path / "ffmpeg", hide))
    job = service.submit(clip, payload={"outputs": [{"kind": "video", "codec": "av1"}]})
    service.complete(service.submit(clip))
    assert "libsvtav1" in str(service.job(job)["waitingFor"])


def test_ffmpegs_own_client_plays_every_rung_of_stream(service, tmp_path):
    clip = make_clip(tmp_path / "in.mp4", 5, "1920x1080", 4)
    job = service.complete(service.submit(clip, preset="stream"))
    rungs = job["result"]["outputs"][0]["renditions"]
    assert [(rung["height"], rung["frames"]) for rung in rungs] == [
        (360, 20),
        (720, 20),
        (1080, 20),
    ]
    assert list(streams.faults(service, job)) == []


def test_spoilt_files_end_with_a_checked_output_or_a_code(service, tmp_path):
    outcomes, faults = fuzz.run(service, tmp_path, count=24, seed=1)
    assert faults == []
    assert 0 < outcomes["COMPLETED"] < 24
