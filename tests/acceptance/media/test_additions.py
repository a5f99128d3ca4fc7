"""Outputs that are added to a completed job, or removed from it."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import m3u8
import pytest

from tests.support import internals, speech
from tests.support.clips import make_clip, run_ffmpeg
from tests.support.service import Cluster, until
from tests.support.web import refusal, web_server
from transcoder.client import Client

HLS = {"kind": "hls", "resolutions": [64], "segmentSeconds": 1}
TRANSCRIPT = {"kind": "transcript", "language": "en"}
CHAPTERS = {"kind": "chapters", "chapters": [{"start": 0, "title": "One"}]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("additions")
    make_clip(folder / "talk.mp4", seconds=3, size="160x90")
    run_ffmpeg("-f lavfi -i color=red:16x16 -frames:v 1", folder / "logo.png")
    for name, text in {"talk.fr": "Bonjour", "de": "Hallo", "other": "Salut"}.items():
        (folder / f"{name}.srt").write_text(f"1\n00:00:01,500 --> 00:00:02,500\n{text}\n")
    (folder / "presets.toml").write_text(
        '[logo]\noutputs = [{kind = "video", resolution = 64}]\nwatermark.input.path = "logo.png"\n'
    )
    return folder


@pytest.fixture(scope="module")
def shared(folder, migrated):
    with Cluster(folder, template=migrated, api_key="operator") as cluster:
        files = {"presets_file": folder / "presets.toml", "speech_model": speech.model_folder()}
        yield cluster, cluster.serve(allow_private_urls=True, **files)


@pytest.fixture
def api(shared):
    """Whatever a test does, its files go with its jobs."""
    cluster, api = shared
    yield api
    for job in api.call("GET", "/api/jobs?size=100")["items"]:
        if job["parentId"] is None:
            api.call("DELETE", f"/api/jobs/{job['id']}")
    until(lambda: not internals.sql(cluster, "SELECT FROM jobs"), "the rows to go")
    until(lambda: api.stored() == internals.needed_keys(cluster), "the files to go")


def finished(api, folder, *outputs, payload=None, **fields):
    payload = {"outputs": outputs, **(payload or {})}
    return api.complete(api.submit(folder / "talk.mp4", payload=payload, **fields))


def post(api, job, *outputs, file=None, headers=None, **payload):
    url, payload = f"/api/jobs/{job['id']}/outputs", {"outputs": outputs, **payload}
    if file is None:
        return api.http.post(url, json={"payload": payload}, headers=headers)
    files = {"text": (file.name, file.read_bytes())}
    return api.http.post(url, data={"payload": json.dumps(payload)}, files=files, headers=headers)


def accepted(reply):
    assert reply.status_code == 201, reply.text
    return reply.json()["data"]


def add(api, job, *outputs, **options):
    return api.complete(accepted(post(api, job, *outputs, **options)))


def subtitles(language, **input):
    return {"kind": "subtitles", "input": input or {"part": "text"}, "language": language}


def names(api, job):
    return [each["name"] for each in api.job(job)["result"]["outputs"]]


def get(api, job, path):
    return api.http.get(f"/api/jobs/{job['id']}/files/{path}")


def playlist(url):
    return m3u8.loads(httpx.get(url).raise_for_status().text, url)


def text_tracks(url):
    """Each one's name in the menu, and its text."""
    tracks = (each for each in playlist(url).media if each.type == "SUBTITLES")
    return {
        each.name: httpx.get(playlist(each.absolute_uri).segments[0].absolute_uri).text
        for each in tracks
    }


def segments(url):
    media = playlist(playlist(url).playlists[0].absolute_uri)
    return {each.absolute_uri for each in media.segments}


def link(api, job):
    return api.call("POST", f"/api/jobs/{job['id']}/links", 201, json={})["playbackUrl"]


def test_an_old_link_shows_tracks_that_are_added_replaced_and_removed(shared, api, folder):
    with web_server() as receiver:
        fields = {"externalId": "talk", "metadata": {"course": 7}, "webhookUrl": receiver.url}
        job = finished(api, folder, HLS, payload={"trim": {"start": 1}}, **fields)
        url = link(api, job)
        before = segments(url)

        french = add(api, job, subtitles("fr"), file=folder / "talk.fr.srt")
        until(lambda: any(french["id"].encode() in each.body for each in receiver.received))
    add(api, job, subtitles("de"), CHAPTERS, file=folder / "de.srt")

    assert french | fields | {"parentId": job["id"], "filename": "talk.mp4"} == french
    assert names(api, job) == ["hls", "subtitles-fr", "subtitles-de", "chapters"]
    tracks = text_tracks(url)
    assert list(tracks) == ["Français", "Deutsch"]
    assert "00:00.500 --> " in tracks["Français"]  # On the trimmed timeline.
    assert segments(url) == before
    assert api.job(job)["result"]["outputs"][0]["bytes"] == len(httpx.get(url).content)
    assert api.call("GET", f"/api/jobs?parentId={job['id']}")["total"] == 2

    add(api, job, subtitles("fr"), file=folder / "other.srt")
    assert ["Salut" in text for text in text_tracks(url).values()] == [True, False]
    assert api.job(french)["result"]["outputs"] == []

    left = api.call("DELETE", f"/api/jobs/{job['id']}/outputs/subtitles-de")["result"]["outputs"]
    assert [each["name"] for each in left] == ["hls", "subtitles-fr", "chapters"]
    assert list(text_tracks(url)) == ["Français"]
    assert get(api, job, "subtitles-de.vtt").status_code == 404
    until(lambda: api.stored() == internals.needed_keys(shared[0]), "the old files to go")
    assert sum(key.endswith(".m4s") for key in api.stored()) == 2 * len(before)


def test_a_stream_can_be_added_and_replaced_and_no_segment_path_is_used_twice(api, folder):
    job = finished(api, folder, CHAPTERS)
    add(api, job, subtitles("fr"), file=folder / "talk.fr.srt")
    add(api, job, HLS | {"name": "main"})
    url = link(api, job)
    before = segments(url)

    assert refusal(post(api, job, HLS | {"name": "other"})) == (400, "invalid_payload")
    add(api, job, HLS | {"quality": "high"})

    after = segments(url)
    assert (len(after), after & before) == (3, set())
    assert {httpx.get(each).status_code for each in after} == {200}
    assert list(text_tracks(url)) == ["Français"]
    assert httpx.get(url.replace("master.m3u8", "manifest.mpd")).status_code == 200
    assert not api.call("DELETE", f"/api/jobs/{job['id']}/outputs/main")["playable"]
    assert names(api, job) == ["chapters", "subtitles-fr"]


def test_an_added_video_has_the_parents_edits_and_outlasts_its_own_job(shared, api, folder):
    edits = {"preset": "logo", "trim": {"end": 2}}
    job = api.complete(api.submit(folder / "talk.mp4", payload=edits))
    add(api, job, subtitles("fr"), file=folder / "talk.fr.srt")
    video = {"kind": "video", "resolution": 64}
    burnt = video | {"name": "burnt", "burnSubtitles": "subtitles-fr"}

    addition = add(api, job, video | {"name": "again"}, burnt)
    api.call("DELETE", f"/api/jobs/{addition['id']}")
    api.call("DELETE", f"/api/jobs/{job['id']}/outputs/video")
    until(lambda: not api.stored(f"jobs/{job['id']}"), "a sweep")

    def corner(name):
        path = api.download(job, folder / "out.mp4", f"{name}.mp4")
        run_ffmpeg(
            "-y -i", path, "-vf crop=2:2:iw-10:ih-10,format=rgb24 -f rawvideo", folder / "rgb"
        )
        return (folder / "rgb").read_bytes()

    red, green, blue = corner("again")[:3]
    assert (red > 180, green < 90, blue < 90) == (True, True, True)
    assert get(api, job, "burnt.mp4").content != get(api, job, "again.mp4").content
    outputs = api.job(job)["result"]["outputs"]
    assert [round(each["durationSeconds"]) for each in outputs[1:]] == [2, 2]
    assert str(folder) not in api.http.get("/api/presets").text

    for name in ("again", "burnt"):
        api.call("DELETE", f"/api/jobs/{job['id']}/outputs/{name}")
    until(lambda: not internals.sql(shared[0], f"SELECT FROM jobs WHERE id = '{addition['id']}'"))


def test_a_transcript_is_added_and_takes_the_place_of_one_that_was_empty(api, folder):
    job = api.complete(
        api.submit(speech.talk_video(folder / "speech.mp4"), payload={"outputs": [HLS]})
    )
    silent = finished(api, folder, HLS, TRANSCRIPT)
    assert names(api, silent) == ["hls"]

    add(api, job, TRANSCRIPT)
    add(api, silent, subtitles("fr") | {"name": "transcript"}, file=folder / "talk.fr.srt")

    assert list(text_tracks(link(api, silent))) == ["Français"]
    ((_, text),) = text_tracks(link(api, job)).items()
    assert "-->" in text
    assert get(api, job, "transcript.srt").status_code == 200
    api.call("DELETE", f"/api/jobs/{job['id']}/outputs/transcript")
    assert get(api, job, "transcript.srt").status_code == 404


def test_a_failed_addition_leaves_the_parent_as_it_was(api, folder):
    job = finished(api, folder, CHAPTERS)
    text, late = get(api, job, "chapters.vtt").text, {"start": 0, "title": "Two"}

    reply = post(
        api, job, CHAPTERS | {"chapters": [late]}, subtitles("fr"), file=folder / "logo.png"
    )

    assert api.wait(accepted(reply))["status"] == "FAILED"
    assert (api.job(job), get(api, job, "chapters.vtt").text) == (job, text)


def test_additions_at_once_all_arrive_and_one_of_each_name_stays(api, folder):
    job = finished(api, folder, HLS)
    languages = ["fr", "de", "es", "fr", "fr"]

    with ThreadPoolExecutor(len(languages)) as pool:
        file = folder / "de.srt"
        made = list(pool.map(lambda tag: add(api, job, subtitles(tag), file=file), languages))

    assert sorted(names(api, job)) == ["hls", "subtitles-de", "subtitles-es", "subtitles-fr"]
    assert sorted(text_tracks(link(api, job))) == ["Deutsch", "Español", "Français"]
    assert sum(len(names(api, each)) for each in made) == 3


def test_deleting_a_job_deletes_its_additions_in_any_state(api, folder):
    job = finished(api, folder, CHAPTERS)
    done = add(api, job, CHAPTERS)
    with web_server(lambda request: request.reply(503)) as web:
        waiting = accepted(post(api, job, subtitles("fr", url=web.url)))

        with ThreadPoolExecutor(5) as pool:
            racing = [pool.submit(post, api, job, CHAPTERS) for _ in range(4)]
            racing[0].result()
            api.call("DELETE", f"/api/jobs/{job['id']}")

    assert {each.result().status_code for each in racing} <= {201, 404}
    assert {api.http.get(f"/api/jobs/{e['id']}").status_code for e in (done, waiting)} == {404}
    assert api.call("GET", "/api/jobs")["total"] == 0


def test_what_cannot_be_added_is_refused(shared, api, folder):
    job = finished(api, folder, CHAPTERS)
    failed = api.wait(api.submit(folder / "de.srt"))
    echo = api.complete(api.submit(folder / "de.srt", jobType="echo"))
    key = json.loads(shared[0].run("keys", "create", "--json").stdout)["key"]
    other, once = {"Authorization": f"Bearer {key}"}, {"Idempotency-Key": "once"}
    addition = add(api, job, CHAPTERS, headers=once)
    url = f"/api/jobs/{job['id']}/outputs"

    assert accepted(post(api, job, CHAPTERS, headers=once))["id"] == addition["id"]
    assert refusal(post(api, job, CHAPTERS, headers=other)) == (404, "job_not_found")
    assert refusal(api.http.delete(f"{url}/chapters", headers=other)) == (404, "job_not_found")
    assert refusal(api.http.delete(f"{url}/poster")) == (404, "output_not_found")
    assert refusal(post(api, failed, CHAPTERS)) == (409, "job_not_completed")
    for parent in (echo, addition):
        assert refusal(post(api, parent, CHAPTERS)) == (400, "invalid_request")
    for payload in ({"trim": {"end": 1}}, {"input": {"jobId": job["id"]}}):
        assert refusal(post(api, job, CHAPTERS, **payload)) == (400, "invalid_payload")
    assert refusal(api.http.post(url, json={})) == (400, "invalid_payload")


def test_the_command_and_the_client_send_and_remove_subtitle_files(shared, api, folder):
    cluster = shared[0]
    submitted = cluster.run("submit", "talk.mp4", "--preset", "360p", "--no-wait")
    job = api.complete({"id": submitted.stdout.strip()})
    assert names(api, job) == ["video", "subtitles-fr"]

    added = cluster.run("jobs", "add", job["id"], "de.srt", "--language", "German")
    assert added.stdout.split() == ["subtitles-de", "subtitles-de.vtt"], added.stderr
    for name in ("de.srt", "other.srt"):  # With no language, neither replaces the other.
        assert cluster.run("jobs", "add", job["id"], name).returncode == 0
    assert cluster.run("jobs", "remove-output", job["id"], "subtitles-fr").returncode == 0
    with Client(api.url, api.key) as client:
        output = {"kind": "subtitles", "input": folder / "other.srt", "name": "plain"}
        client.wait(client.add_outputs(job["id"], [output]))
        assert len(client.jobs(parent_id=job["id"]).items) == 4

    video, german, first, second, plain = names(api, job)
    assert (video, german, plain) == ("video", "subtitles-de", "plain")
    assert (first[:14], second[:14]) == ("subtitles-und-", "subtitles-und-")
    assert first != second


def test_a_worker_with_no_shared_disk_gets_a_presets_file_as_it_now_is(cluster, folder, tmp_path):
    (presets := tmp_path / "presets.toml").write_text(
        '[notice]\noutputs = [{kind = "subtitles", input = {path = "notice.srt"}}]\n'
    )
    assert "notice.srt, which cannot be read" in cluster.run("serve", presets_file=presets).stderr
    notice = shutil.copy(folder / "de.srt", tmp_path / "notice.srt")
    api = cluster.serve(0, presets_file=presets, api_key="operator")

    jobs = [api.submit(folder / "talk.mp4", preset="notice") for _ in range(2)]
    shutil.copy(folder / "talk.fr.srt", notice)
    jobs.append(api.submit(folder / "talk.mp4", preset="notice"))
    notice.unlink()
    cluster.worker(storage_url=api.url, api_key="operator", presets_file=presets)

    texts = [get(api, api.complete(job), "subtitles.vtt").text.split()[-1] for job in jobs]
    assert texts == ["Hallo", "Hallo", "Bonjour"]
    assert len(api.stored("sources/")) == 3 + 2
    assert refusal(api.post_job(folder / "talk.mp4", preset="notice")) == (500, "preset_unreadable")


def test_text_can_be_added_after_the_source_has_expired_and_goes_with_the_results(cluster, folder):
    api = cluster.serve(keep_sources_seconds=0, keep_results_seconds=3600)
    job = finished(api, folder, CHAPTERS, payload={"clips": [{"end": 0.2}, {"start": 1.2}]})
    until(lambda: not api.stored("sources/"))

    assert refusal(post(api, job, {"kind": "poster"})) == (409, "source_removed")
    addition = add(api, job, subtitles("fr"), CHAPTERS, file=folder / "talk.fr.srt")
    assert "00:00.500 --> " in get(api, job, "subtitles-fr.vtt").text

    internals.sql(cluster, "UPDATE jobs SET finished_at = '2000-01-01' WHERE parent_id IS NULL")
    until(lambda: not api.stored())
    assert names(api, addition) == []
    assert refusal(post(api, job, CHAPTERS)) == (410, "results_removed")
