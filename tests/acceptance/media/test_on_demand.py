"""Segments that are encoded because a viewer asks for them."""

import random
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import httpx
import m3u8
import psutil
import pytest

from tests.support import hls, internals
from tests.support.clips import run_ffmpeg
from tests.support.service import TIMEOUT, until
from tests.support.signals import beeps, frame_numbers, numbered, worst_click
from tests.support.wrappers import holding_chunks

SECONDS, RATE = 24, 10
LADDER = {"kind": "hls", "resolutions": [72, 144], "segmentSeconds": 1}
PATIENT = {"stall_seconds": 10 * TIMEOUT, "segment_wait_seconds": TIMEOUT / 2}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Numbered frames, beeps in English, a steady tone in French, and subtitles."""
    folder = tmp_path_factory.mktemp("on_demand")
    (folder / "cues.srt").write_text("1\n00:00:20,000 --> 00:00:21,000\nThe end\n")
    run_ffmpeg(
        "-i", numbered(folder / "beeps.mp4", SECONDS, RATE, size="256x144"),
        "-i", numbered(folder / "tone.mp4", SECONDS, RATE, tone=True), "-i", folder / "cues.srt",
        "-map 0 -map 1:a -map 2 -c copy -c:s mov_text",
        "-metadata:s:a:0 language=eng -metadata:s:a:1 language=fre", folder / "in.mp4",
    )  # fmt: skip
    return folder / "in.mp4"


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"


def playable(service, clip, *outputs):
    job = service.submit(clip, payload={"outputs": [LADDER, *outputs]})
    return service.wait(job, lambda job: job["playable"])


def segment_url(job, number, track="256x144"):
    return urljoin(job["playbackUrl"], f"{track}/{number + 1:05}.m4s")


def encoded(service, job, name="256x144"):
    tracks = service.call("GET", f"/api/jobs/{job['id']}/tracks")["items"]
    return next(track["encoded"] for track in tracks if track["name"] == name)


def on_demand(service, job):
    return [each for each in service.attempts(job) if each["task"]["kind"] == "segment"]


def assert_keeps_to_the_rfc(service, url):
    """Returns each media playlist's text."""
    master, texts = m3u8.loads(text := service.http.get(url).text), {}
    m3u8.parse(text, strict=True)
    assert (len(master.playlists), master.is_independent_segments) == (2, True)
    groups = {(each.type, each.group_id) for each in master.media}
    assert [each.type for each in master.media] == ["AUDIO", "AUDIO", "SUBTITLES"]
    assert len({(each.group_id, each.name) for each in master.media}) == 3
    for info in (each.stream_info for each in master.playlists):
        assert {("AUDIO", info.audio), ("SUBTITLES", info.subtitles)} == groups
        assert re.fullmatch(r"avc1\.[0-9a-f]{6},mp4a\.40\.2", info.codecs)
        assert info.bandwidth >= (info.average_bandwidth or 1)
    for each in (*master.playlists, *master.media):
        text = texts[each.uri] = service.http.get(urljoin(url, each.uri)).text
        m3u8.parse(text, strict=True)
        playlist = m3u8.loads(text)
        assert (playlist.playlist_type, playlist.is_endlist) == ("vod", True)
        assert playlist.version >= 6 or not playlist.segment_map
        durations = [segment.duration for segment in playlist.segments]
        assert max(map(round, durations)) <= playlist.target_duration
        assert sum(durations) == pytest.approx(SECONDS, abs=0.05)
    return texts


def test_playlists_are_whole_from_the_start_and_never_change(cluster, clip, gate, tmp_path):
    service = cluster.serve(1, ffmpeg=holding_chunks(tmp_path / "ffmpeg", gate), **PATIENT)
    job = playable(service, clip, {"kind": "subtitles"})

    first = assert_keeps_to_the_rfc(service, job["playbackUrl"])
    ((cues, _),) = hls.segments(first["subtitles-1.m3u8"])
    assert b"The end" in hls.fetch(service.http, urljoin(job["playbackUrl"], cues))
    assert encoded(service, job) == []
    assert service.http.get(segment_url(job, SECONDS)).status_code == 404

    gate.touch()
    service.complete(job)
    assert assert_keeps_to_the_rfc(service, job["playbackUrl"]) == first


def test_segments_in_random_order_over_two_workers_of_which_one_dies(cluster, clip, gate, tmp_path):
    hang = f"if is_segment and os.path.exists('{tmp_path}/hang'):\n"
    hang += f"    open('{tmp_path}/hung', 'w').close(); time.sleep(999)"
    settings = {"stall_seconds": 10 * TIMEOUT, "lease_seconds": 4, "max_crashes": 20}
    service = cluster.serve(0, segment_wait_seconds=1, **settings)
    doomed = cluster.worker(ffmpeg=holding_chunks(tmp_path / "doomed", gate, hang), **settings)
    job = playable(service, clip)
    tracks = ("128x72", "256x144", "audio-1", "audio-2")
    urls = [segment_url(job, n, track) for track in tracks for n in range(SECONDS)]
    urls = random.Random(1).sample(urls, 16)
    served = {url: hls.fetch(service.http, url) for url in urls[:6]}

    (tmp_path / "hang").touch()
    missing = next(
        n for n in range(SECONDS) if not any(a <= n < b for a, b in encoded(service, job))
    )
    refused = service.http.get(segment_url(job, missing))
    until(lambda: (tmp_path / "hung").exists() or not service.http.get(segment_url(job, missing)))
    cluster.worker(ffmpeg=holding_chunks(tmp_path / "other", gate), **settings)
    doomed.kill()
    served |= {url: hls.fetch(service.http, url) for url in (segment_url(job, missing), *urls[6:])}
    gate.touch()

    assert (refused.status_code, refused.json()["code"]) == (503, "segment_not_ready")
    assert int(refused.headers["Retry-After"]) > 0
    assert service.complete(job)["retryCount"] == 0
    assert len({each["workerId"] for each in on_demand(service, job)}) == 2
    assert {url: hls.fetch(service.http, url) for url in served} == served
    master = hls.download(service.http, job["playbackUrl"], tmp_path / "stream")
    hls.assert_conforms(master)
    low, high, english, french = (
        hls.joined(master.parent / each / "index.m3u8") for each in tracks
    )
    assert frame_numbers(low) == frame_numbers(high) == list(range(SECONDS * RATE))
    assert beeps(english) == pytest.approx(range(2, SECONDS, 2), abs=0.01)
    assert worst_click(french) < 0.09  # AAC alone gives up to 0.07, and one lost sample 0.13.
    until(lambda: cluster.stored() == internals.needed_keys(cluster), "the sweeper")


def test_requests_share_a_task_and_encoding_stops_just_ahead(cluster, clip, gate, tmp_path):
    """With Redis away, which only delays."""
    service = cluster.serve(1, ffmpeg=holding_chunks(tmp_path / "ffmpeg", gate), **PATIENT)
    job = playable(service, clip)

    def ask(viewer):
        return service.http.get(segment_url(job, 10), headers={"User-Agent": f"{viewer}"})

    redis = psutil.Process(internals.redis_pid(cluster.data))
    with internals.frozen([redis]), ThreadPoolExecutor(10) as viewers:
        replies = list(viewers.map(ask, range(10)))

    assert {(reply.status_code, reply.content) for reply in replies} == {(200, replies[0].content)}
    assert "immutable" in replies[0].headers["Cache-Control"]
    until(lambda: ask(0) and encoded(service, job) == [[10, 19]], "8 s after the request")
    assert not internals.sql(cluster, "SELECT FROM demands WHERE number > 18")
    assert [each["outcome"] for each in on_demand(service, job)] == ["succeeded"] * 9
    assert encoded(service, job, "128x72") == []


def test_a_viewer_who_hangs_up_leaves_no_work_behind(cluster, clip, gate, tmp_path):
    ffmpeg = holding_chunks(tmp_path / "ffmpeg", gate, "if is_segment: time.sleep(999)")
    service = cluster.serve(1, ffmpeg=ffmpeg, **PATIENT)
    job = playable(service, clip)

    def demands():
        return {row[0] for row in internals.sql(cluster, "SELECT number FROM demands")}

    with socket.create_connection(("127.0.0.1", service.port)) as connection:
        path = httpx.URL(segment_url(job, 20)).path
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert until(demands) == {20, 21, 22, 23}
    until(lambda: not demands(), "the demands to go", timeout=TIMEOUT / 4)  # Before they expire.


def test_a_segment_that_cannot_be_encoded_alone_costs_the_job_nothing(
    cluster, clip, gate, tmp_path
):
    """In a chunk, this line of the log would have the job planned again."""
    damage = "print('corrupt decoded frame', file=sys.stderr)"
    script = f"if is_segment and not os.path.exists('{gate}'): {damage}"
    ffmpeg = holding_chunks(tmp_path / "ffmpeg", gate, script)
    service = cluster.serve(1, ffmpeg=ffmpeg, **PATIENT)
    job = service.submit(clip, payload={"outputs": [LADDER]}, maxRetries=0)
    job = service.wait(job, lambda job: job["playable"])

    with ThreadPoolExecutor(1) as viewer:
        reply = viewer.submit(hls.fetch, service.http, segment_url(job, SECONDS - 1))
        until(lambda: [each["outcome"] for each in on_demand(service, job)] == ["failed"] * 3)
        gate.touch()
        assert service.complete(job)["retryCount"] == 0
        assert reply.result() == hls.fetch(service.http, segment_url(job, SECONDS - 1))
    assert len(on_demand(service, job)) == 3
