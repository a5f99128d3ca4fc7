"""A data directory that the previous release made, opened by this one."""

import asyncio
import io
import json
import os
import shutil
import subprocess
import zipfile
from types import SimpleNamespace

import httpx
import pytest

from tests.integration.ocr.documents import CARD, Writer
from tests.integration.ocr.driver import find_tesseract
from tests.support import internals, tus
from tests.support.clips import count_frames, ffmpeg, make_clip, run_ffmpeg
from tests.support.service import ROOT, Cluster, until
from tests.support.web import web_server
from tests.support.wrappers import wrapper
from transcoder.client import Client, verify_webhook

RELEASE = "1939f66"
KEY = "the-operator's-key"
NEW_FIELDS = {"parentId": None, "account": None, "waitingReason": None, "sourceRemoved": False}
HLS = {"kind": "hls", "resolutions": [64, 90], "segmentSeconds": 1}
# While the file `hold` exists, only the first encode runs. While `fail` exists, each one fails.
_ENCODER = """
here = os.path.dirname(__file__)
if "-progress" in args and "libx264" in args:
    if os.path.exists(f"{here}/fail"):
        sys.exit(1)
    while os.path.exists(f"{here}/hold"):
        try:
            os.mkdir(f"{here}/first")
            break
        except FileExistsError:
            os.makedirs(f"{here}/held", exist_ok=True)
            time.sleep(0.05)
"""


def released_source(folder):
    """Returns its PYTHONPATH. It finds `migrations` beside `src`."""
    command = ["git", "-C", ROOT, "archive", "--format=zip", RELEASE, "src", "migrations"]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"This clone lacks the commit {RELEASE}.")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    return folder / "src"


def make_film(folder):
    """At 29.97 fps, with two languages at different sample rates, and two subtitle tracks."""
    clip = make_clip(folder / "clip.mkv", seconds=3.5, size="160x90", rate="30000/1001")
    (cues := folder / "cues.srt").write_text("1\n00:00:00,500 --> 00:00:02,000\nHello\n")
    run_ffmpeg(
        *("-i", clip, "-f lavfi -i sine=r=44100:d=3.5 -i", cues),
        "-map 0 -map 1 -map 2 -map 2 -c:v copy -c:a flac -ac:a:1 2 -disposition:s:1 forced",
        "-metadata:s:a:0 language=eng -metadata:s:a:1 language=deu",
        '-metadata:s:s:0 language=fra -metadata:s:s:0 title=Français,"SDH"',
        film := folder / "film.mkv",
    )
    return film


def archived(service, job):
    reply = service.http.get(f"/api/jobs/{job['id']}/download/zip").raise_for_status()
    with zipfile.ZipFile(io.BytesIO(reply.content)) as archive:
        # The release had no DASH.
        names = (name for name in archive.namelist() if not name.endswith("/manifest.mpd"))
        return {name: archive.read(name) for name in names if name != "metadata.json"}


def served(service, job):
    """Each file of the job's ZIP, with the reply to a request for it."""
    files = {}
    for path, content in archived(service, job).items():
        reply = service.http.get(f"/api/jobs/{job['id']}/files/{path}").raise_for_status()
        files[path] = (content, reply.content, reply.headers["Content-Type"], reply.headers["ETag"])
    return files


@pytest.fixture(scope="module")
def old(tmp_path_factory, small_clip):
    """What the release left when it was killed, and what it had served until then."""
    folder = tmp_path_factory.mktemp("upgrade")
    released = {
        "PYTHONPATH": released_source(folder / "release"),
        "ffmpeg": wrapper(folder / "ffmpeg", _ENCODER),
    }
    asyncio.run(find_tesseract())
    film = make_film(folder)
    run_ffmpeg("-i", film, "-map 0:a:1 -c copy", song := folder / "song.flac")
    letter = Writer(folder / "letter.pdf", CARD).text("Dear reader").save().path

    with Cluster(folder, api_key=KEY, chunk_seconds=1) as cluster:
        service = cluster.serve(1, **released)
        assert len(internals.sql(cluster, "SELECT FROM migration")) == 1

        def transcode(source, *outputs, **fields):
            return service.submit(source, payload={"outputs": outputs}, **fields)

        mp4 = {"kind": "video", "resolution": 64}
        submitted = {
            "mp4": transcode(small_clip, mp4),
            "hls": transcode(film, HLS, {"kind": "subtitles"}, {"kind": "sprites"}),
            "audio": transcode(song, {"kind": "hls", "name": "radio"}),
            "ocr": service.submit(letter, jobType="ocr"),
            "parent": service.submit(
                film, payload={"outputs": [HLS, {"kind": "subtitles"}], "trim": {"start": 1}}
            ),
        }
        key = json.loads(cluster.run("keys", "create", "--json", **released).stdout)["key"]
        finished = {name: service.complete(job) for name, job in submitted.items()}
        files = {name: served(service, job) for name, job in finished.items()}
        link = service.call("POST", f"/api/jobs/{finished['hls']['id']}/links", 201, json={})
        parent_link = service.call(
            "POST", f"/api/jobs/{finished['parent']['id']}/links", 201, json={}
        )

        content = film.read_bytes()
        tus.patch(service, upload := tus.create(service, len(content)), 0, content[:1000])

        (folder / "fail").touch()
        dead = service.wait(transcode(small_clip, mp4, maxRetries=0))
        assert dead["status"] == "DEAD_LETTER"
        (folder / "fail").rename(folder / "hold")
        streaming = transcode(film, HLS, maxRetries=0)
        until((folder / "held").exists, "the second chunk to start")
        assert service.http.get(f"/api/jobs/{streaming['id']}/files/hls/master.m3u8").is_success
        queued = service.submit(letter, jobType="ocr", maxRetries=0)

        dump = internals.dump(cluster)
        shutil.copytree(cluster.data.storage, folder / "backup", copy_function=os.link)
        service.kill()
        (folder / "hold").unlink()
        yield SimpleNamespace(
            finished=finished,
            files=files,
            link=link,
            parent_link=parent_link,
            key=key,
            dump=dump,
            upload=upload,
            content=content,
            storage=folder / "backup",
            dead=dead,
            streaming=streaming,
            queued=queued,
            upgraded=cluster.serve(ffmpeg=ffmpeg()),
        )


@pytest.mark.parametrize("name", ["mp4", "hls", "audio", "ocr"])
def test_a_finished_job_is_served_byte_for_byte(old, name):
    assert served(old.upgraded, old.finished[name]) == old.files[name]


@pytest.mark.parametrize("name", ["mp4", "hls", "audio", "ocr"])
def test_a_finished_job_only_gains_the_total_bytes_of_its_outputs(old, name):
    before = old.finished[name]
    sizes = {path: len(content) for path, (content, *_) in old.files[name].items()}

    def total(output):
        if output["kind"] not in ("hls", "sprites"):
            return sizes[output["path"]]
        return sum(size for path, size in sizes.items() if path.startswith(f"{output['name']}/"))

    outputs = [output | {"totalBytes": total(output)} for output in before["result"]["outputs"]]
    gained = NEW_FIELDS | {"result": before["result"] | {"outputs": outputs}}
    assert old.upgraded.job(before) == before | gained


def test_a_key_and_a_signed_link_still_work(old):
    reply = old.upgraded.http.get("/api/jobs", headers={"Authorization": f"Bearer {old.key}"})
    assert reply.status_code == 200
    master = httpx.get(f"{old.link['baseUrl']}hls/master.m3u8").content
    assert master == old.files["hls"]["hls/master.m3u8"][0]
    tags = (b"TYPE=AUDIO", b"TYPE=SUBTITLES", b"FRAME-RATE=29.970")
    assert [master.count(tag) for tag in tags] == [2, 2, 2]


def test_a_finished_job_gains_and_loses_outputs_under_its_old_link(old, tmp_path):
    service, job, base = old.upgraded, old.finished["parent"], old.parent_link["baseUrl"]
    (german := tmp_path / "de.srt").write_text("1\n00:00:01,500 --> 00:00:02,000\nHallo\n")

    with Client(service.url, service.key) as client:
        for output in ({"kind": "subtitles", "input": german, "language": "de"}, HLS):
            assert client.wait(client.add_outputs(job["id"], [output])).status == "COMPLETED"
            assert httpx.get(f"{base}hls/master.m3u8").text.count("TYPE=SUBTITLES") == 3
        client.remove_output(job["id"], "subtitles.1")

    assert httpx.get(f"{base}hls/master.m3u8").text.count("TYPE=SUBTITLES") == 2
    assert "00:00.49" in httpx.get(f"{base}subtitles-de.vtt").text  # The trim is on a frame.
    until(lambda: len(service.stored(f"jobs/{job['id']}")) == 1, "the old stream to go")


def test_a_finished_stream_gains_dash_and_thumbnails(old):
    manifest = httpx.get(f"{old.link['baseUrl']}hls/manifest.mpd").text
    thumbnail = httpx.get(f"{old.link['baseUrl']}thumbnail.jpg?time=0.5")

    assert [manifest.count(f'contentType="{kind}"') for kind in ("audio", "text")] == [2, 2]
    assert thumbnail.headers["Content-Type"] == "image/jpeg"


def test_each_key_becomes_an_account_with_its_jobs_limits_and_webhook_secret(tmp_path):
    source = released_source(tmp_path / "release")
    old_cluster = Cluster(tmp_path / "old", api_key=KEY, allow_private_urls=True)
    with old_cluster, web_server() as receiver:
        service = old_cluster.serve(0, PYTHONPATH=source)
        create = ("keys", "create", "app", "--max-waiting-jobs", 1, "--json")
        keys = [json.loads(old_cluster.run(*create, PYTHONPATH=source).stdout) for _ in range(2)]
        secret = service.call("GET", "/api/webhooks/secret")["secret"]
        first, second = ({"Authorization": f"Bearer {key['key']}"} for key in keys)
        (file := tmp_path / "Été.mov").write_bytes(b"not a video")
        job = service.submit(file, headers=second, webhookUrl=receiver.url)
        minted = service.call("POST", "/api/upload-urls", 201, headers=second)["url"]
        service.stop()

        service = old_cluster.serve(0)

        assert service.post_job(file, headers=second).status_code == 429
        tus.create(service, 100, minted)
        assert service.call("GET", "/api/jobs", headers=first)["items"] == []
        with Client(service.url, keys[1]["key"]) as client:
            (listed,) = client.jobs(search="ÉTÉ").items
            assert (str(listed.id), listed.account) == (job["id"], f"app-{keys[1]['id'][:8]}")
            assert client.usage()[0].stored_bytes == 111
            client.cancel(listed)
        request = until(lambda: receiver.received)[0]
        assert verify_webhook(secret, request.body, request.headers).type == "job.cancelled"


def test_unfinished_jobs_complete_with_no_retry_spent(old):
    service = old.upgraded
    for job in (old.streaming, old.queued):
        assert service.complete(job)["retryCount"] == 0
        assert {each["outcome"] for each in service.attempts(job)} <= {"succeeded", "handed_back"}
    stream, reference = archived(service, old.streaming), old.files["hls"]
    # Its segments have new names, since the first plan's may have been served.
    assert not any(path.endswith(".m4s") for path in stream.keys() & reference.keys())
    renamed = {path.replace("-0-1.", "."): content for path, content in stream.items()}
    assert renamed.keys() == {p for p in reference if p.startswith("hls/") and "subtitles" not in p}
    for path in (path for path in stream if path.endswith("index.m3u8")):
        assert stream[path].replace(b"-0-1.", b".") == reference[path][0]

    prefix = f"jobs/{old.streaming['id']}/"
    published = {key for key in internals.needed_keys(service) if key.startswith(prefix)}
    until(lambda: service.stored(prefix) == published, "the first plan's files to go")


def test_a_dead_letter_waits_for_its_retry_and_then_completes(old, tmp_path):
    service = old.upgraded
    assert service.job(old.dead) == old.dead | NEW_FIELDS
    service.call("POST", f"/api/jobs/{old.dead['id']}/retry")
    assert count_frames(service.download(service.complete(old.dead), tmp_path / "a.mp4")) == 25


def test_a_half_sent_upload_resumes(old, tmp_path):
    service = old.upgraded
    assert service.http.head(old.upload, headers=tus.TUS).headers["Upload-Offset"] == "1000"
    source = f"sources/{old.upload.rpartition('/')[2]}/"
    assert service.stored(source)
    tus.patch(service, old.upload, 1000, old.content[1000:])
    job = service.complete(service.submit(jobType="echo", payload=tus.as_input(old.upload)))
    assert service.download(job, tmp_path / "copy").read_bytes() == old.content
    service.call("DELETE", f"/api/jobs/{job['id']}")
    until(lambda: not service.stored(source), "the upload's files to go")


def test_the_releases_backup_is_restored_over_the_new_tables(old, cluster):
    with internals.database_alone(cluster):
        internals.restore(cluster, old.dump)
    shutil.rmtree(cluster.data.storage, ignore_errors=True)
    shutil.copytree(old.storage, cluster.data.storage)

    service = cluster.serve(0, api_key=KEY)

    assert served(service, old.finished["hls"]) == old.files["hls"]
    assert service.job(old.streaming)["status"] == "QUEUED"
    job_id = old.finished["hls"]["id"]
    assert service.stored(f"jobs/{job_id}/")
    service.call("DELETE", f"/api/jobs/{job_id}")
    until(lambda: not service.stored(f"jobs/{job_id}/"), "the job's files to go")
