"""A link's manifests and its check of paths agree, for any stream and any limits."""

import re
from contextlib import nullcontext
from itertools import accumulate
from posixpath import dirname, normpath
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcoder.app.links.files import limited_file
from transcoder.app.links.manage import check_limits
from transcoder.domain.errors import Refused
from transcoder.domain.jobs import Status
from transcoder.domain.links import Limits
from transcoder.domain.segments import IndexedTrack, Track
from transcoder.playback.published import OutputInfo, Published, VideoInfo
from transcoder.playback.selection import Selection

LABEL = '<"A" &\nB\u200cC>'


def stream(count, length):
    def track(name, kind, seconds, **fields):
        described = Track(
            stream="hls", name=name, kind=kind, position=0, target_duration=10, **fields
        )
        return IndexedTrack(described, seconds)

    total, frame = count * length, 1024 / 44100
    audio_times = [round(n * length / frame) * frame for n in range(count + 1)]
    text = [min(24, total - start) for start in range(0, int(total - 0.01) + 1, 24)]
    index = [
        track("low", "video", [length] * count, width=640, height=360, frame_rate=25),
        track("high", "video", [length] * count, width=1280, height=720, frame_rate=25),
        track("audio", "audio", [audio_times[n + 1] - audio_times[n] for n in range(count)]),
        track("text", "subtitles", text, path="talk.vtt", label=LABEL, revision="-2"),
    ]
    return Published([OutputInfo(name="hls", kind="hls")], index, complete=False)


def dash_paths(text):
    for template in ElementTree.fromstring(text).iterfind(".//{*}SegmentTemplate"):
        count = sum(1 + int(each.get("r", 0)) for each in template.iterfind(".//{*}S"))
        for number in range(first := int(template.get("startNumber")), first + count):
            yield "hls/" + template.get("media").replace("$Number%05d$", f"{number:05}")


@given(
    count=st.integers(1, 40),
    length=st.sampled_from([1, 2.002, 4, 10]),
    shares=st.tuples(st.floats(0, 0.99), st.floats(0.001, 1.5)),
    resolution=st.sampled_from([None, 360, 719, 720]),
)
def test_manifests_list_exactly_the_segments_that_open(count, length, shares, resolution):
    published, start = stream(count, length), shares[0] * count * length
    end = start + shares[1] * count * length
    selection = Selection(published, Limits(start=start, end=end, max_resolution=resolution))
    texts = {path: render() for path, render in selection.manifests.items()}

    opened = {
        path
        for each in published.index
        for number in range(count + 2)
        if selection.opens(path := each.track.segment_path(number))
    }

    listed = set()
    for path, text in texts.items():
        entries = re.findall(r"#EXTINF:(.*),\n(.*)", text)
        listed |= {normpath(f"{dirname(path)}/{name}") for _, name in entries}
        if entries:
            assert sum(float(s) for s, _ in entries) == pytest.approx(selection.seconds, abs=0.03)
    assert opened == listed == set(dash_paths(texts["hls/manifest.mpd"]))
    assert any("high" in path for path in opened) == (resolution in (None, 720))
    assert selection.clip.start in [0, *accumulate([length] * count)]
    assert -0.002 < start - selection.clip.start < length
    assert -0.002 < selection.clip.end - min(end, count * length) <= length + 0.002


def test_a_label_stays_text_in_both_manifests():
    manifests = Selection(stream(3, 4), Limits()).manifests

    labels = ElementTree.fromstring(manifests["hls/manifest.mpd"]()).findall(".//{*}Label")

    assert labels[-1].text == "< A & B\u200cC>"
    assert 'NAME="< A & B\u200cC>"' in manifests["hls/master.m3u8"]()


@pytest.mark.parametrize(
    ("limits", "opened"),
    [
        (Limits(outputs=("talk",)), {"talk.vtt", "talk.srt", "talk.json"}),
        (Limits(outputs=("hls",)), set()),
        (Limits(end=4), {"talk.vtt"}),
        (Limits(max_resolution=360), {"talk.vtt", "talk.srt", "talk.json", "teaser.gif"}),
    ],
)
def test_side_files_and_unknown_kinds_open_only_where_they_hide_nothing(limits, opened):
    outputs = [
        OutputInfo(name="hls", kind="hls", path="hls/master.m3u8"),
        OutputInfo(name="talk", kind="transcript", path="talk.vtt"),
        OutputInfo(name="teaser", kind="preview", path="teaser.gif", width=320, height=180),
        OutputInfo(name="talk-raw", kind="archive", path="talk.tar"),
    ]
    selection = Selection(Published(outputs, stream(3, 4).index, complete=True), limits)
    paths = ("talk.vtt", "talk.srt", "talk.json", "talk.tar", "teaser.gif", "stray.bin")

    assert {path for path in paths if selection.opens(path)} == opened


@pytest.mark.parametrize(
    ("limits", "complete", "plays"),
    [
        (Limits(max_resolution=180), True, True),
        (Limits(max_resolution=180), False, True),
        (Limits(max_resolution=180, end=4), True, False),
        (Limits(max_resolution=180, outputs=("hls",)), False, False),
        (Limits(max_resolution=360, outputs=("hls",)), False, True),
    ],
)
def test_a_resolution_is_refused_once_it_is_known_to_leave_no_video(limits, complete, plays):
    video = VideoInfo(320, 180, 25, 300) if complete else None
    outputs = [OutputInfo(name="hls", kind="hls"), OutputInfo(name="a", kind="video", video=video)]
    published = Published(outputs, stream(3, 4).index, complete)

    with nullcontext() if plays else pytest.raises(Refused, match="the smallest is 640x360"):
        check_limits(limits, published)


async def test_a_segment_is_not_refused_from_a_stale_cache():
    running, limits = SimpleNamespace(id=1, status=Status.PROCESSING), Limits(max_resolution=360)
    published = stream(3, 4)

    class Lookups:
        async def job(self, job_id, *, fresh):
            return running

        async def selection(self, job, limits, *, fresh):
            return Selection(published if fresh else Published([], [], complete=False), limits)

    async def fetch(path):
        return path

    def get(path):
        return limited_file(None, Lookups(), running, limits, path, fetch)

    assert await get("hls/low/00001.m4s") == "hls/low/00001.m4s"
    with pytest.raises(Refused, match="does not open"):
        await get("hls/high/00001.m4s")
