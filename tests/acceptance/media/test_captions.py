"""A transcript in real Chromium, while its job is still running."""

from contextlib import closing

from tests.acceptance.console.browser_user import CONSOLE
from tests.support import speech
from tests.support.service import TIMEOUT
from tests.support.wrappers import holding_chunks

PLAYER = """url => {
  document.body.innerHTML = "<video id=video></video>"
  window.errors = []
  const hls = new Hls({startPosition: 25})
  hls.on(Hls.Events.ERROR, (_, {fatal, details}) => fatal && errors.push(details))
  hls.on(Hls.Events.SUBTITLE_TRACKS_UPDATED, () => setTimeout(() => (hls.subtitleTrack = 0)))
  hls.loadSource(url)
  hls.attachMedia(video)
}"""


def test_a_viewer_who_starts_ahead_of_the_job_gets_captions(cluster, browser, tmp_path):
    ffmpeg = holding_chunks(tmp_path / "ffmpeg", tmp_path / "never")
    # Both slots are soon held by video, so only the viewer's request can start a later segment.
    service = cluster.serve(
        ffmpeg=ffmpeg,
        speech_model=speech.model_folder(),
        stall_seconds=10 * TIMEOUT,
        segment_wait_seconds=TIMEOUT / 2,
    )
    outputs = [{"kind": "hls", "resolutions": [64, 72]}, {"kind": "transcript", "language": "en"}]
    job = service.submit(speech.talk_video(tmp_path / "talk.mp4"), payload={"outputs": outputs})
    job = service.wait(job, lambda job: job["playable"])

    with closing(browser.new_page()) as page:
        page.set_default_timeout(1000 * TIMEOUT)
        page.goto(f"{service.url}/healthz")
        page.add_script_tag(path=CONSOLE / "node_modules/hls.js/dist/hls.min.js")
        page.evaluate(PLAYER, job["playbackUrl"])
        page.wait_for_function("video.readyState >= 3")
        page.wait_for_function("[...video.textTracks[0]?.cues ?? []].some(c => c.startTime > 24)")
        page.evaluate("video.currentTime = [...video.textTracks[0].cues].at(-1).startTime + 0.1")
        page.wait_for_function("/listening/.test(video.textTracks[0].activeCues[0]?.text)")
        assert page.evaluate("video.textTracks[0].label") == "English (auto-generated)"
        assert page.evaluate("errors") == []
    assert service.job(job)["status"] == "PROCESSING"
