"""The stream in real Chromium, with hls.js."""

import pytest

from tests.acceptance.console.browser_user import CONSOLE
from tests.support.clips import make_clip, run_ffmpeg
from tests.support.service import TIMEOUT
from tests.support.wrappers import wrapper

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


def test_it_plays_with_sound_while_the_job_still_runs(cluster, open_player, tmp_path):
    gate = tmp_path / "gate"
    hold = f"while 'start_pts=40:' in str(args) and not os.path.exists('{gate}'): time.sleep(0.05)"
    service = cluster.serve(ffmpeg=wrapper(tmp_path / "ffmpeg", hold), stall_seconds=TIMEOUT)
    clip = make_clip(tmp_path / "in.mp4", 12, rate=10)
    job = service.submit(clip, payload={"outputs": [LADDER]})
    page = open_player(service, service.wait(job, lambda job: job["playable"]))

    assert page.evaluate("beganAt") < 1
    page.wait_for_function("video.currentTime > 0.5 && video.webkitAudioDecodedByteCount > 0")
    assert page.evaluate("video.webkitDecodedFrameCount") > 0
    assert service.job(job)["status"] == "PROCESSING"

    gate.touch()
    service.complete(job)
    page.evaluate("video.playbackRate = 8")
    page.wait_for_function("video.ended")
    assert page.evaluate("video.currentTime") == pytest.approx(12, abs=0.25)


@pytest.mark.parametrize(
    ("mishap", "status"),
    [("sys.exit(1)", "DEAD_LETTER"), ("print('corrupt decoded frame', file=sys.stderr)", None)],
    ids=["a failure", "a new plan"],
)
def test_early_segments_are_withdrawn(cluster, tmp_path, mishap, status):
    gate, line = tmp_path / "gate", "' '.join(args)"
    script = (
        f"while 'start_pts=40:' in {line} and not os.path.exists('{gate}'): time.sleep(0.05)\n"
        f"if 'start_pts=40:' in {line}: {mishap}\n"
        f"if 'start_pts=0:end_pts=120' in {line}: time.sleep(999)"
    )
    service = cluster.serve(ffmpeg=wrapper(tmp_path / "ffmpeg", script), stall_seconds=TIMEOUT)
    clip = make_clip(tmp_path / "in.mp4", 12, rate=10)
    job = service.submit(clip, payload={"outputs": [LADDER]}, maxRetries=0)
    url = service.wait(job, lambda job: job["playable"])["playbackUrl"]
    assert service.http.get(url).is_success

    gate.touch()

    after = service.wait(job, lambda job: not job["playable"])
    assert (after["playbackUrl"], after["status"] if after["finishedAt"] else None) == (
        None,
        status,
    )
    assert service.http.get(url).is_client_error
