"""DASH and clips, in Shaka Player."""

import pytest

from tests.acceptance.console.browser_user import CONSOLE, chromium, find_chromium
from tests.support.service import TIMEOUT, until
from tests.support.web import web_server
from tests.support.wrappers import holding_chunks

SHAKA = CONSOLE / "node_modules/shaka-player/dist/shaka-player.compiled.js"
PLAYER = """async url => {
  window.video = document.body.appendChild(document.createElement("video"))
  video.muted = true
  window.errors = []
  window.player = new shaka.Player()
  // On a loaded machine, a segment can take longer to encode than Shaka Player would wait.
  const retryParameters = {timeout: 0, stallTimeout: 0, connectionTimeout: 0}
  player.configure({manifest: {retryParameters}, streaming: {retryParameters}})
  player.addEventListener("error", ({detail}) => errors.push(detail.code))
  await player.attach(video)
  await player.load(url).catch(error => Promise.reject(JSON.stringify(error)))
  player.selectTextTrack(player.getTextTracks()[0])

  window.seek = time => new Promise(done => {
    video.onseeked = done
    video.currentTime = time
  })
  window.frame = () => {
    const canvas = new OffscreenCanvas(16, 1).getContext("2d")
    canvas.drawImage(video, 0, 0, 16, 1)
    const bits = canvas.getImageData(0, 0, 16, 1).data.filter((_, at) => at % 4 == 0)
    return bits.reduce((number, level, bit) => number | ((level > 125) << bit), 0)
  }
  window.cues = () => [...video.textTracks].flatMap(track => [...(track.activeCues ?? [])])
    .map(cue => cue.text).join()
  window.thumbnailAt = async time => {
    const found = await player.getThumbnails(player.getImageTracks()[0].id, time)
    return [found.uris[0], found.positionX, found.positionY, found.width]
  }
}"""

pytestmark = pytest.mark.skipif(
    not (find_chromium() and SHAKA.exists()), reason="needs Chromium, and scripts/console run"
)


@pytest.fixture(scope="module")
def play():
    """Loads a link's manifest on a page of another origin."""
    html = {"Content-Type": "text/html"}
    with (
        chromium() as browser,
        web_server(lambda request: request.reply(body=b"<body>", headers=html)) as site,
    ):
        page = browser.new_page()
        page.set_default_timeout(1000 * TIMEOUT)

        def play(link, manifest="manifest.mpd"):
            page.goto(site.url)
            page.add_script_tag(path=SHAKA)
            page.evaluate(PLAYER, link["baseUrl"] + f"hls/{manifest}")
            return page

        yield play


def assert_shows(page, time, second):
    """At `time` on the player's clock, half way through that second of the lecture."""
    page.wait_for_function("video.readyState >= 2")
    # Chromium may keep the first frame through a seek that comes just after it, so we seek again.
    until(lambda: page.evaluate(f"seek({time}).then(frame)") == 25 * second + 12, "the frame")
    page.wait_for_function(f"cues() == 'Second {second}'")


def play_to_the_end(page):
    page.evaluate("video.currentTime = video.duration - 0.5; video.play()")
    page.wait_for_function("video.ended || errors.length")
    assert page.evaluate("errors") == []
    assert page.evaluate("video.webkitAudioDecodedByteCount") > 0


def test_a_finished_job_plays_with_its_subtitles_and_sprites(course, play):
    page = play(link := course.link())

    assert_shows(page, 7.5, 7)
    sheet = link["baseUrl"] + "sprites/sheet-2.jpg"
    assert page.evaluate("thumbnailAt(10.5)") == [sheet, 64, 36, 64]
    play_to_the_end(page)


def test_a_clip_plays_from_zero(course, play):
    page = play(link := course.link(start=4, end=8, outputs=["hls"]))

    assert page.evaluate("video.duration") == pytest.approx(4, abs=0.05)
    assert_shows(page, 2.5, 6)
    thumbnail = page.evaluate("thumbnailAt(2.5)")[0]
    assert thumbnail.startswith(link["baseUrl"] + "thumbnail.jpg?time=6&")
    assert course.get(thumbnail).status_code == 200
    play_to_the_end(page)


def test_a_clips_subtitles_are_in_step_in_hls_too(course, play):
    page = play(course.link(start=4, end=8), "master.m3u8")

    assert_shows(page, 2.5, 6)
    play_to_the_end(page)


def test_it_plays_and_gives_thumbnails_while_the_job_encodes(cluster, lecture, play, tmp_path):
    ffmpeg = holding_chunks(tmp_path / "ffmpeg", tmp_path / "never")
    service = cluster.serve(ffmpeg=ffmpeg, stall_seconds=10 * TIMEOUT, segment_wait_seconds=TIMEOUT)
    ladder = {"kind": "hls", "resolutions": [90, 108, 144], "segmentSeconds": 2}
    job = service.submit(lecture, payload={"outputs": [ladder, {"kind": "subtitles"}]})
    route = f"/api/jobs/{job['id']}"
    link = service.call("POST", f"{route}/links", 201, json={"maxResolution": 108, "start": 2})
    service.wait(job, lambda job: job["playable"])
    hls = link["baseUrl"] + "hls/master.m3u8"
    until(lambda: "SUBTITLES" in service.http.get(hls).text, "the subtitle track")

    assert service.http.get(link["baseUrl"] + "thumbnail.jpg?time=9").status_code == 200
    page = play(link)

    assert page.evaluate("[video.duration, player.isLive()]") == [
        pytest.approx(10, abs=0.05),
        False,
    ]
    assert sorted(page.evaluate("player.getVideoTracks().map(each => each.height)")) == [90, 108]
    assert_shows(page, 5.5, 7)
    play_to_the_end(page)
    assert service.job(job)["status"] == "PROCESSING"
