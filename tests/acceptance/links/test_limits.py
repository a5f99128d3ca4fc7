"""Each kind of link opens what it says and nothing else, directly and through nginx's cache."""

import re
from urllib.parse import urljoin

import pytest

from tests.support import hls
from tests.support.delivery import start_delivery
from tests.support.nginx import NGINX
from tests.support.signals import frame_numbers
from tests.support.web import refusal
from transcoder.client import Client
from transcoder.media.text import webvtt

MANIFESTS = r"hls/(master\.m3u8|manifest\.mpd|subtitles-1[./].*m3u8)"
TEXT = r"subtitles/1\.en\.vtt|chapters\.vtt"
SECONDS_4_TO_8 = r"(index\.m3u8|init\.mp4|0000[34]\.m4s)"
# A link's fields, and the published paths that it opens.
LINKS = {
    "whole": ({}, r".*"),
    "viewer": ({"viewer": "ann", "ttlSeconds": None}, r".*"),
    "stream": ({"outputs": ["hls"]}, r"hls/.*"),
    "files": ({"outputs": ["small", "subtitles", "sprites"]}, r"small\.mp4|s(ubtitl|prit)es/.*"),
    "kinds": ({"outputs": ["hls", "kind:poster"]}, r"hls/.*|poster\.jpg|thumbnail\.jpg"),
    "resolution": (
        {"maxResolution": 100},
        rf"{MANIFESTS}|hls/(128x72|audio-1|subtitles-1)/.*|{TEXT}|sprites/.*"
        r"|small\.mp4|audio\.m4a|thumbnail\.jpg",
    ),
    "clip": (
        {"start": 4.5, "end": 8},
        rf"{MANIFESTS}|hls/(\d+x\d+|audio-1)/{SECONDS_4_TO_8}|{TEXT}|sprites/story.*|poster\.jpg",
    ),
    "all": (
        {"outputs": ["hls", "poster", "master"], "maxResolution": 72, "start": 4, "end": 7},
        rf"{MANIFESTS}|hls/(128x72|audio-1)/{SECONDS_4_TO_8}",
    ),
}


@pytest.fixture(scope="module", params=["direct", "nginx cache", "nginx directory"])
def address(request, course):
    if request.param == "direct":
        return course.service.url
    if NGINX is None:
        pytest.skip("there is no nginx")
    from_directory = request.param == "nginx directory"
    return start_delivery(course.cluster, course.service, from_directory=from_directory).url


@pytest.mark.parametrize("kind", LINKS)  # The first fills the cache with every segment.
def test_a_link_opens_just_the_paths_that_it_allows(course, address, kind):
    fields, allowed = LINKS[kind]
    link = course.link(**fields)
    base = link["baseUrl"].replace(course.service.url, address)
    paths = course.files.keys() - {"metadata.json"}

    replies = {path: course.get(base + path) for path in paths}

    opened = {path for path, reply in replies.items() if reply.status_code == 200}
    assert opened == {path for path in paths if re.fullmatch(allowed, path)}
    assert {refusal(replies[path]) for path in paths - opened} <= {(403, "not_in_link")}
    for path in opened:
        assert replies[path].headers.get_list("Access-Control-Allow-Origin") == ["*"]
        if not path.endswith((".m3u8", ".mpd", ".vtt")):
            assert replies[path].content == course.files[path]
        if path.endswith(".m4s"):
            assert replies[path].headers["Content-Type"].endswith(("/mp4", "/iso.segment"))
            assert replies[path].headers["Cache-Control"].endswith(", max-age=60, immutable")
    assert course.get(base + "metadata.json").status_code in (403, 404)
    assert ("zipUrl" in link) == (kind == "whole")

    course.service.call("DELETE", f"{course.route}/links/{link['id']}")

    assert {refusal(course.get(base + path)) for path in paths} == {(403, "link_revoked")}


@pytest.mark.parametrize("kind", [kind for kind in LINKS if kind != "files"])
def test_all_that_a_links_playlists_and_player_document_name_is_open(course, kind):
    link = course.link(**LINKS[kind][0])
    player = course.get(link["baseUrl"] + "_player.json").json()["data"]
    paths = [player[name] for name in ("poster", "storyboard", "chapters")]
    paths += [each["path"] for each in player["videos"] + player["subtitles"]]
    urls = [link["baseUrl"] + path for path in paths if path]
    assert link["playbackUrl"] in urls

    for url in urls:  # The list grows as playlists are read.
        reply = course.get(url)
        assert reply.status_code == 200, url
        if url.endswith(".m3u8"):
            found = re.findall(r'URI="([^"]+)"|^([^#\n].*)', reply.text, re.MULTILINE)
            urls += [urljoin(url, tag or line) for tag, line in found]

    assert any(url.endswith(".vtt") and "subtitles" in url for url in urls)


@pytest.mark.parametrize(
    "path",
    [
        "hls/128x72/../../master.mp4",
        "hls/128x72/%2e%2e/256x144/00003.m4s",
        "hls//256x144/00003.m4s",
        "/master.mp4",
        "hls/128x72/3.m4s",
        "hls/128x72/00003.m4s/../00001.m4s",
        "HLS/256x144/00003.m4s",
    ],
)
def test_another_spelling_of_a_path_opens_nothing(course, path):
    base = course.link(**LINKS["all"][0])["baseUrl"]

    assert course.get(base + path.replace("..", "%2e%2e")).status_code == 403


def test_a_clip_plays_its_segments_as_hls_and_as_dash(course):
    link = course.link(start=4.5, end=7, maxResolution=72)

    (variant,) = hls.variants(course.get(link["playbackUrl"]).text)

    assert variant["RESOLUTION"] == "128x72"
    assert frame_numbers(link["playbackUrl"]) == list(range(100, 200))
    assert 'mediaPresentationDuration="PT4.000S"' in (
        course.get(link["baseUrl"] + "hls/manifest.mpd").text
    )


def test_a_clips_text_has_only_its_own_cues_timed_from_its_start(course):
    base = course.link(start=4.5, end=8)["baseUrl"]

    def cues(path):
        return [(cue.start, cue.text) for cue in webvtt.read(course.get(base + path).text)]

    spoken = [(pytest.approx(n + 0.1), f"Second {n + 4}") for n in range(4)]
    assert cues("subtitles/1.en.vtt") == cues("hls/subtitles-1.vtt") == spoken
    assert "X-TIMESTAMP-MAP=MPEGTS:360000," in course.get(base + "hls/subtitles-1.vtt").text
    assert cues("chapters.vtt") == [(0, "Part 3")]
    images = [urljoin(f"{base}sprites/", text) for _, text in cues("sprites/storyboard.vtt")]
    assert [frame_numbers(url.partition("#")[0]) for url in images] == [[112], [125], [150], [175]]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"outputs": ["stream"]}, "the job's outputs are: audio, chapters, hls"),
        ({"outputs": []}, "outputs"),
        ({"start": 5, "end": 5}, "`end` must be after `start`"),
        ({"start": 12}, "before the end, at 12.000 s"),
        ({"start": -1}, "start"),
        ({"end": 5, "outputs": ["master"]}, "need a link that opens an `hls` output"),
        ({"maxResolution": 64}, "the smallest is 128x72"),
        ({"viewer": ""}, "viewer"),
    ],
)
def test_a_link_that_could_not_play_is_refused(course, fields, cause):
    assert cause in course.service.call("POST", f"{course.route}/links", 400, json=fields)


def test_limits_hold_for_a_link_made_before_the_job_is_planned(cluster, lecture):
    service = cluster.serve(0)
    outputs = [{"kind": "hls", "resolutions": [72, 144], "segmentSeconds": 6}, {"kind": "poster"}]
    job = service.submit(lecture, payload={"outputs": outputs})
    fields = {"maxResolution": 72, "end": 3}
    link = service.call("POST", f"/api/jobs/{job['id']}/links", 201, json=fields)

    def status(path):
        return service.http.get(link["baseUrl"] + path).status_code

    assert refusal(service.http.get(link["playbackUrl"])) == (409, "job_not_completed")
    assert service.call("GET", link["baseUrl"] + "_player.json")["videos"] == []

    cluster.worker()
    service.complete(job)

    paths = ("hls/128x72/00001.m4s", "hls/128x72/00002.m4s", "hls/256x144/00001.m4s", "poster.jpg")
    assert [status(path) for path in paths] == [200, 403, 403, 403]


def test_limits_hold_for_what_is_added_later(course, lecture, tmp_path):
    (german := tmp_path / "de.srt").write_text(
        "1\n00:00:01,000 --> 00:00:02,000\nGeheim\n\n2\n00:00:07,000 --> 00:00:08,000\nHallo\n"
    )
    ladder = {"kind": "hls", "resolutions": [72], "segmentSeconds": 6}
    added = [
        {"kind": "subtitles", "input": german, "language": "de"},
        {"kind": "chapters", "chapters": [{"start": 0, "title": "All"}]},
        ladder | {"resolutions": [72, 144]},
    ]
    with Client(course.service.url, api_key="secret") as client:
        job = client.wait(client.submit(lecture, payload={"outputs": [ladder]}))
        link = client.link(job, outputs=["hls", "kind:chapters"], start=6, max_resolution=72)
        assert "SUBTITLES" not in course.get(link.playback_url).text

        assert client.wait(client.add_outputs(job, added)).status == "COMPLETED"

    master = course.get(link.playback_url).text
    assert [each["RESOLUTION"] for each in hls.variants(master)] == ["128x72"]
    playlist = urljoin(link.playback_url, hls.renditions(master, "SUBTITLES")[0]["URI"])
    ((path, _),) = hls.segments(course.get(playlist).text)
    assert [cue.text for cue in webvtt.read(course.get(urljoin(playlist, path)).text)] == ["Hallo"]
    assert course.get(link.base_url + "_player.json").json()["data"]["chapters"] == "chapters.vtt"
    assert refusal(course.get(link.base_url + "subtitles-de.vtt")) == (403, "not_in_link")
