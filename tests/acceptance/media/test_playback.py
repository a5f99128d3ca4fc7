"""The stream in real Chromium, with hls.js and with Shaka Player."""

from contextlib import closing
from urllib.parse import urljoin

import pytest

from tests.acceptance.console.browser_user import CONSOLE
from tests.support import hls
from tests.support.clips import count_frames, make_clip, run_ffmpeg
from tests.support.service import TIMEOUT
from tests.support.wrappers import holding_chunks

PLAYER = """url => {
  document.body.innerHTML = "<video></video>"
  window.video = document.querySelector("video")
  window.hls = new Hls({startLevel: 0, maxMaxBufferLength: 4})
  window.errors = []
  window.waits = 0
  let buffered
  hls.on(Hls.Events.BUFFER_APPENDED, (_, {timeRanges}) => (buffered = timeRanges.video))
  const isBuffered = ({playlistOffset: start}) => [...Array(buffered.length).keys()].some(
    n => buffered.start(n) <= start + 0.001 && buffered.end(n) >= start + 0.999)
  const loaded = []
  hls.on(Hls.Events.FRAG_BUFFERED, (_, {frag}) => frag.type == "main" && loaded.push(frag))
  const replaces = frag => frag.type == "main" &&
    loaded.some(old => old.sn == frag.sn && old.level != frag.level)
  hls.on(Hls.Events.ERROR, (_, {details, frag, appendsWithoutProgress}) => {
    // hls.js ignores the edit list, so it looks two frames too late for a segment that it has
    // replaced with another rung's. The browser's own account of that second decides.
    if (appendsWithoutProgress == 1 && replaces(frag) && isBuffered(frag)) return
    errors.push(details)
  })
  video.addEventListener("waiting", () => waits++)
  hls.loadSource(url)
  hls.attachMedia(video)
}"""
# Each player as it comes, with its default time-outs and retries.
AT_DEFAULTS = {
    "hls.js/dist/hls.min.js": """url => {
      const hls = new Hls()
      hls.on(Hls.Events.ERROR, (_, {fatal, details}) => fatal && errors.push(details))
      hls.loadSource(url)
      hls.attachMedia(video)
    }""",
    "shaka-player/dist/shaka-player.compiled.js": """async url => {
      const player = new shaka.Player()
      player.addEventListener("error", ({detail}) =>
        detail.severity == shaka.util.Error.Severity.CRITICAL && errors.push(detail.code))
      await player.attach(video)
      await player.load(url)
    }""",
}
LADDER = {"kind": "hls", "resolutions": [90, 180], "segmentSeconds": 1}


@pytest.fixture
def open_player(browser):
    page = browser.new_page()
    page.set_default_timeout(1000 * TIMEOUT)

    def open_player(service, job):
        page.goto(f"{service.url}/healthz")
        page.add_script_tag(path=CONSOLE / "node_modules/hls.js/dist/hls.min.js")
        page.evaluate(PLAYER, job["playbackUrl"])
        page.wait_for_function("video.readyState >= 3")
        page.evaluate("window.beganAt = video.currentTime; video.play()")
        return page

    yield open_player
    page.close()


def test_it_plays_switches_rung_seeks_and_shows_subtitles(service, open_player, tmp_path):
    (tmp_path / "cues.srt").write_text("1\n00:00:14,000 --> 00:00:16,000\nThe end\n")
    plain = make_clip(tmp_path / "plain.mkv", 16, rate=10)
    run_ffmpeg("-i", plain, "-i", tmp_path / "cues.srt", "-c copy", tmp_path / "in.mkv")
    payload = {"outputs": [LADDER, {"kind": "subtitles"}]}
    page = open_player(
        service, service.complete(service.submit(tmp_path / "in.mkv", payload=payload))
    )

    assert page.evaluate("video.buffered.start(0)") < 0.05
    for level, height in ((0, 90), (1, 180), (0, 90)):
        page.evaluate(f"hls.nextLevel = {level}")
        page.wait_for_function(f"video.videoHeight == {height} && video.currentTime > 0.2")
    assert page.evaluate("waits") == 0

    page.evaluate("video.pause(); hls.subtitleTrack = 0; video.currentTime = 14.2")
    page.wait_for_function("video.textTracks[0].activeCues?.[0]?.text == 'The end'")
    page.evaluate("video.play()")
    page.wait_for_function("video.ended")
    assert page.evaluate("video.duration") == pytest.approx(16, abs=0.25)
    assert set(page.evaluate("errors")) <= {"aborted"}  # hls.js drops its own loads on a switch.


def test_any_point_plays_with_sound_as_soon_as_the_job_is_playable(cluster, browser, tmp_path):
    ffmpeg = holding_chunks(tmp_path / "ffmpeg", tmp_path / "never")
    service = cluster.serve(ffmpeg=ffmpeg, stall_seconds=10 * TIMEOUT)
    clip = make_clip(tmp_path / "in.mp4", 100, "320x180", rate=5)
    payload = {"outputs": [LADDER | {"segmentSeconds": 4}]}
    for script, start in AT_DEFAULTS.items():
        job = service.wait(service.submit(clip, payload=payload), lambda job: job["playable"])
        with closing(browser.new_page()) as page:
            page.set_default_timeout(1000 * TIMEOUT)
            page.goto(f"{service.url}/healthz")
            page.add_script_tag(path=CONSOLE / "node_modules" / script)
            page.evaluate("""document.body.innerHTML = "<video id=video></video>"; errors = []""")
            page.evaluate(start, job["playbackUrl"])
            page.wait_for_function("video.duration > 0")
            assert page.evaluate("video.duration") == pytest.approx(100, abs=0.5)

            page.evaluate("video.currentTime = 0.8 * video.duration; void video.play()")
            page.wait_for_function("video.currentTime > 80.6 && video.readyState >= 3")
            decoded = "[video.webkitAudioDecodedByteCount, video.webkitDecodedFrameCount]"
            audio, frames = page.evaluate(decoded)
            page.wait_for_function(f"{decoded}[0] > {audio} && {decoded}[1] > {frames}")
            assert page.evaluate("errors") == []
        done = [each["task"]["kind"] for each in service.attempts(job) if each["finishedAt"]]
        assert ("segment" in done, service.job(job)["status"]) == (True, "PROCESSING")
        service.call("DELETE", f"/api/jobs/{job['id']}")


@pytest.mark.parametrize(
    ("mishap", "status"),
    [("sys.exit(1)", "DEAD_LETTER"), ("print('corrupt decoded frame', file=sys.stderr)", None)],
    ids=["a failure", "a new plan"],
)
def test_a_withdrawn_segments_path_never_gets_other_bytes(cluster, tmp_path, mishap, status):
    gate, line = tmp_path / "gate", "' '.join(args)"
    script = (
        f"if rungs and 'start_pts=40:end_pts=80' in {line}: {mishap}\n"
        f"while 'start_pts=0:end_pts=120' in {line} and not os.path.exists('{gate}2'):\n"
        "    time.sleep(0.05)"
    )
    ffmpeg = holding_chunks(tmp_path / "ffmpeg", gate, script)
    service = cluster.serve(ffmpeg=ffmpeg, stall_seconds=TIMEOUT)
    clip = make_clip(tmp_path / "in.mp4", 12, rate=10)
    job = service.submit(clip, payload={"outputs": [LADDER]}, maxRetries=0)
    url = service.wait(job, lambda job: job["playable"])["playbackUrl"]
    segment = urljoin(url, "160x90/00001.m4s")
    assert hls.fetch(service.http, segment)

    gate.touch()

    after = service.wait(job, lambda job: not job["playable"])
    assert (after["playbackUrl"], after["status"] if after["finishedAt"] else None) == (
        None,
        status,
    )
    assert service.http.get(url).is_client_error
    if status is None:
        (tmp_path / "gate2").touch()
        service.complete(job)
        master = hls.download(service.http, url, tmp_path / "stream")
        assert count_frames(master.parent / "160x90/index.m3u8") == 120
    assert service.http.get(segment).is_client_error
