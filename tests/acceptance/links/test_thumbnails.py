import io

import pytest
from PIL import Image

from tests.integration.media.test_pictures import hdr_bars
from tests.support.clips import make_clip
from tests.support.signals import colours, frame_numbers, numbered
from tests.support.web import refusal


def image(reply):
    assert reply.status_code == 200, reply.text
    return Image.open(io.BytesIO(reply.content))


def frame_number(reply):
    row = image(reply).convert("L").resize((16, 1), Image.Resampling.BOX).tobytes()
    return sum((level > 125) << bit for bit, level in enumerate(row))


@pytest.mark.parametrize("output", ["hls", "small"])
def test_a_thumbnail_is_the_frame_that_is_on_screen_at_its_time(course, output):
    base = course.link(outputs=[output])["baseUrl"]
    frames = {0: 0, 0.039: 0, 0.04: 1, 1.999: 49, 2: 50, 7.32: 183, 11.96: 299, 12: 299}

    found = {time: frame_number(course.get(f"{base}thumbnail.png?time={time}")) for time in frames}

    assert found == frames


def test_thumbnails_of_a_trimmed_ntsc_video_follow_its_timeline(course, tmp_path):
    source = numbered(tmp_path / "ntsc.mp4", seconds=4, rate="30000/1001", audio=None)
    outputs = [
        {"kind": "hls", "segmentSeconds": 1},
        {"kind": "video", "container": "webm", "codec": "vp9"},
    ]
    service = course.service
    job = service.complete(
        service.submit(source, payload={"trim": {"start": 1}, "outputs": outputs})
    )
    played = frame_numbers(service.download(job, tmp_path / "out.webm", "video.webm"))

    for name in ("hls", "video"):
        link = service.call("POST", f"/api/jobs/{job['id']}/links", 201, json={"outputs": [name]})
        for number in (0, 29, 30, 77):
            time = round(number * 1001 / 30000, 3)
            reply = course.get(f"{link['baseUrl']}thumbnail.jpg?time={time}")
            assert frame_number(reply) == played[number], (name, number)


@pytest.mark.parametrize(
    ("request_", "size", "format"),
    [
        ("jpg?time=3", (256, 144), "JPEG"),
        ("webp?width=64", (64, 36), "WEBP"),
        ("png?height=90", (160, 90), "PNG"),
        ("jpg?width=50&height=50&fit=contain", (50, 50), "JPEG"),
        ("jpg?width=8000", (1920, 1080), "JPEG"),
        ("png?width=1920", (1920, 1080), "PNG"),
    ],
)
def test_a_thumbnail_has_the_size_and_format_asked_for(course, request_, size, format):
    reply = course.service.http.get(f"{course.route}/files/thumbnail.{request_}")

    assert (image(reply).size, image(reply).format) == (size, format)
    assert reply.headers["Content-Type"] == f"image/{format.lower()}"
    again = course.service.http.get(reply.url, headers={"If-None-Match": reply.headers["ETag"]})
    assert again.status_code == 304
    part = course.service.http.get(reply.url, headers={"Range": "bytes=5-70000"})
    assert (part.status_code, part.content) == (206, reply.content[5:70001])


def test_a_thumbnail_keeps_the_videos_colours_and_is_cropped_or_gets_bars(course, tmp_path):
    tags = "-colorspace bt709 -color_primaries bt709 -color_trc bt709"
    options = f"-vf scale=out_color_matrix=bt709,format=yuv420p -c:v libx264 {tags}"
    clip = make_clip(
        tmp_path / "a.mp4", 1, "160x90", audio=False, options=options, picture="color=0xC83214"
    )
    job = course.service.complete(course.service.submit(clip, preset="stream"))
    (expected,) = colours(clip, 1)

    for fit, corner in (("cover", expected), ("contain", (0, 0, 0))):
        url = f"/api/jobs/{job['id']}/files/thumbnail.png?width=40&height=40&fit={fit}"
        square = image(course.service.http.get(url))
        assert square.getpixel((20, 20)) == pytest.approx(expected, abs=4)
        assert square.getpixel((0, 0)) == pytest.approx(corner, abs=4)


def test_a_thumbnail_of_an_hdr_file_is_tone_mapped_as_a_poster_is(course, tmp_path):
    outputs = [
        {"kind": "video", "codec": "hevc", "keepHdr": True},
        {"kind": "poster", "at": 0, "format": "png"},
    ]
    clip = hdr_bars(tmp_path / "hdr.mp4", "smpte2084")
    job = course.service.complete(course.service.submit(clip, payload={"outputs": outputs}))

    poster, thumbnail = (
        image(course.service.http.get(f"/api/jobs/{job['id']}/files/{name}.png"))
        for name in ("poster", "thumbnail")
    )

    for bar in ((16 + 32 * n, 36) for n in range(4)):
        assert thumbnail.getpixel(bar) == pytest.approx(poster.getpixel(bar), abs=8)


def test_thumbnails_keep_to_the_links_limits(course):
    clip = course.link(start=4.5, end=8, maxResolution=72)["baseUrl"] + "thumbnail.png"
    audio = course.link(outputs=["audio", "poster"])["baseUrl"] + "thumbnail.png"

    assert image(course.get(f"{clip}?time=5&width=1000")).size == (128, 72)
    assert frame_number(course.get(f"{clip}?time=8")) == 199
    for url in (f"{clip}?time=4.4", f"{clip}?time=8.1", f"{audio}?time=5"):
        assert refusal(course.get(url)) == (403, "not_in_link")


@pytest.mark.parametrize(
    "query", ["time=13", "time=-1", "time=nan", "time=", "width=0", "width=1.5", "fit=fill", "t=3"]
)
def test_a_bad_thumbnail_request_is_refused(course, query):
    reply = course.service.http.get(f"{course.route}/files/thumbnail.png?{query}")

    assert refusal(reply) == (400, "invalid_request")


def test_a_link_gets_only_so_many_new_thumbnails_and_none_is_stored(cluster, small_clip):
    service = cluster.serve(thumbnails_per_minute=2)
    job = service.complete(service.submit(small_clip))
    greedy, other = (
        service.call("POST", f"/api/jobs/{job['id']}/links", 201)["baseUrl"] + "thumbnail.jpg"
        for _ in range(2)
    )
    stored = service.stored()

    statuses = [service.http.get(f"{greedy}?width={20 + n}").status_code for n in range(6)]

    assert statuses[:2] == [200, 200]
    assert 429 in statuses  # Which ones depends on when the minute ends.
    assert service.http.get(f"{greedy}?width=20").status_code == 200
    assert service.http.get(f"{other}?width=99").status_code == 200
    assert service.stored() <= stored
