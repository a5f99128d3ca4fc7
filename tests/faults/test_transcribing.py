"""A transcript when its model, its worker or its library is missing."""

import json
from hashlib import sha256
from pathlib import Path

import psutil
import pytest

from tests.support import speech
from tests.support.service import is_alive, until
from tests.support.web import web_server
from transcoder.media.text import webvtt

PAYLOAD = {"outputs": [{"kind": "transcript", "language": "en"}]}


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return speech.talk_video(tmp_path_factory.mktemp("talk") / "talk.mp4")


def heard(api, job):
    reply = api.http.get(f"/api/jobs/{job['id']}/files/transcript.vtt")
    return " ".join(cue.text for cue in webvtt.read(reply.text))


def test_a_worker_killed_in_mid_transcript_repeats_one_segment(pool, api, talk, tmp_path):
    model, held = speech.model_folder(), tmp_path / "held"
    # Python runs this as it starts. It holds the first recognizer that starts in mid-audio.
    (site := tmp_path / "site-packages").mkdir()  # Confined children get no other folder.
    (site / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        f"if '\"first_cut\":[18' in sys.orig_argv[-1] and not os.path.exists('{held}'):\n"
        f"    print(os.getpid(), file=open('{held}', 'w'), flush=True)\n"
        "    time.sleep(999)\n"
    )
    # Not a short lease: on a busy machine it could lose the first segment too.
    doomed = pool.worker(speech_model=model, sandbox_write_paths=tmp_path, PYTHONPATH=site)
    job = api.submit(talk, payload=PAYLOAD)
    pid = until(lambda: held.exists() and held.read_text(), "the second segment")
    recognizer = psutil.Process(int(pid))

    doomed.kill()

    until(lambda: not is_alive(recognizer), "the dead worker's recognizer to end")
    pool.worker(speech_model=model)
    pool.completes_once(job)
    assert sorted(pool.outcomes(job, "speech")) == ["lost", *["succeeded"] * 3]
    assert speech.compare(speech.talk().text, heard(api, job)).wer < 0.15


def test_a_job_waits_for_a_worker_with_speech_and_its_stream_plays(pool, api, clip):
    pool.worker(speech=False)
    job = api.submit(clip, payload={"outputs": [{"kind": "hls"}, *PAYLOAD["outputs"]]})

    def is_only_speech_left():
        found = api.job(job)
        return found["playable"] and found["waitingFor"] == "capability speech"

    until(is_only_speech_left, "the job to say what it waits for")
    pool.worker(speech_model=speech.model_folder())
    pool.completes_once(job)


def test_a_stream_outlasts_a_transcript_that_has_used_up_its_retries(pool, api, clip, tmp_path):
    pool.worker(speech_model=tmp_path / "missing")
    outputs = [{"kind": "hls", "resolutions": [64]}, *PAYLOAD["outputs"]]

    job = pool.completes_once(
        api.submit(clip, payload={"outputs": outputs}, maxRetries=1), retries=1
    )

    files = f"/api/jobs/{job['id']}/files/hls"
    assert pool.outcomes(job, "speech-model").count("failed") == 1
    assert (job["playable"], [each["name"] for each in job["result"]["outputs"]]) == (True, ["hls"])
    assert "transcript failed and was left out. The speech model" in job["result"]["warnings"][-1]
    assert "SUBTITLES" not in api.http.get(f"{files}/master.m3u8").raise_for_status().text

    addition = {"payload": {"outputs": outputs}, "maxRetries": 0}
    added = api.wait(api.call("POST", f"/api/jobs/{job['id']}/outputs", 201, json=addition))
    assert (added["status"], added["failureCode"]) == ("DEAD_LETTER", "model_unavailable")


def test_a_model_that_cannot_be_downloaded_is_named_and_a_retry_fetches_it(pool, api, tmp_path):
    folder, is_up = Path(speech.model_folder()), False
    clip = speech.speak(0.5, "Thank you for listening.", 0.5).save(tmp_path / "in.wav")

    def hub(request):
        if not is_up:
            return request.reply(403)
        if request.path.startswith("/api/models/studio/whisper"):
            files = [{"rfilename": path.name} for path in folder.iterdir()]
            info = {"id": "studio/whisper", "sha": "a" * 40, "siblings": files}
            return request.reply(body=json.dumps(info).encode())
        body = (folder / request.path.rpartition("/")[2]).read_bytes()
        headers = {"ETag": f'"{sha256(body).hexdigest()}"', "X-Repo-Commit": "a" * 40}
        return request.reply(200, b"" if request.command == "HEAD" else body, headers, len(body))

    with web_server(hub) as server:
        settings = {"HF_ENDPOINT": server.url, "HF_HOME": tmp_path / "home", "NO_PROXY": "*"}
        worker = pool.worker(
            speech_model="studio/whisper", cache_dir=tmp_path / "cache", **settings
        )
        job = api.wait(api.submit(clip, payload=PAYLOAD, maxRetries=0))
        assert (job["status"], job["failureCode"]) == ("DEAD_LETTER", "model_unavailable")
        assert (
            "studio/whisper could not be downloaded (the hub answered 403)" in job["failureReason"]
        )

        is_up = True
        api.call("POST", f"/api/jobs/{job['id']}/retry")
        api.complete(job)

    assert speech.normalized(heard(api, job)) == ["thank", "you", "for", "listening"]
    assert "Downloading studio/whisper: 100%" in worker.log
    assert sum(each.path.endswith("model.bin") for each in server.received) == 2  # HEAD and GET.
