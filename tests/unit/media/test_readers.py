"""The readers of FFmpeg's and ffprobe's output take anything, and get the real thing right."""

import contextlib
from fractions import Fraction

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.media.sources import source
from transcoder.media.ffmpeg.log import Log, Progress
from transcoder.media.mp4 import boxes, fragments
from transcoder.media.probe.frame_rate import measure_video
from transcoder.media.probe.header import read_header, with_frames
from transcoder.media.probe.packets import Scan
from transcoder.media.streams import Header, Ratio
from transcoder.media.text import webvtt

odd_values = st.one_of(
    st.none(),
    st.integers(),
    st.floats(),
    st.text(max_size=8),
    st.sampled_from(["N/A", "0/0", "1/0", "0:1", "-1", "nan", "inf", "1e400", "30000/1001"]),
)
FIELDS = (
    "index codec_name width height sample_aspect_ratio avg_frame_rate r_frame_rate duration "
    "start_time nb_frames bit_rate channels sample_rate pix_fmt field_order tags disposition"
)
side_data = st.fixed_dictionaries(
    {
        "side_data_type": st.sampled_from(
            ["Display Matrix", "DOVI configuration record", "Mastering display"]
        )
    },
    optional=dict.fromkeys(("displaymatrix", "dv_profile", "max_luminance"), odd_values),
)
streams = st.fixed_dictionaries(
    {"codec_type": st.sampled_from(["video", "audio", "subtitle", "data"])},
    optional=dict.fromkeys(FIELDS.split(), odd_values) | {"side_data_list": st.lists(side_data)},
)


@given(st.lists(streams, max_size=3), streams)
def test_any_report_gives_a_header_that_can_be_stored(listed, format):
    header = read_header({"streams": listed, "format": format}, {"h264"})
    assert header.tracks == len(listed)
    assert msgspec.json.decode(msgspec.json.encode(header), type=Header) == header
    for track in header.videos:
        track = with_frames(track, {"frames": listed}) or track
        assert 0.1 <= float(track.shape.sar) <= 10
        assert track.rotation in (0, 90, 180, 270)


@given(st.lists(st.tuples(st.sampled_from(["frame", "out_time_us", "progress", ""]), odd_values)))
def test_progress_never_falls(pairs):
    progress, seen = Progress(), [(0, 0)]
    for key, value in pairs:
        advanced = progress.add(f"{key}={value}")
        seen.append((progress.frames, progress.seconds))
        assert advanced or seen[-1] == seen[-2]
    assert seen == sorted(seen)


@given(st.lists(st.tuples(odd_values, odd_values, odd_values), max_size=20))
def test_any_packets_give_a_picture_that_lasts(rows):
    scan = Scan()
    for pts, dts, seconds in [(0, 0, 0.04), *rows]:
        scan.add(f"packet|stream_index=0|pts_time={pts}|dts_time={dts}|duration_time={seconds}")
    video = measure_video(source().video.track, scan.tracks[0], "matroska")
    assert video.span.end >= video.span.start
    assert video.timing.rate.exact >= 1


def cadence_of(times, stated=()):
    scan = Scan()
    for time in times:
        scan.add(f"packet|stream_index=0|pts_time={float(time):.3f}|flags=K_")
    track = source(stated_rates=tuple(map(Ratio.of, stated))).video.track
    return measure_video(track, scan.tracks[0], "matroska").timing


@given(
    st.sampled_from([Fraction(24_000, 1001), 25, Fraction(30_000, 1001), 30, 50, 60]),
    st.sampled_from([(), (1000,), (57_600,), (90_000,)]),
    st.integers(100, 400),
)
def test_the_real_rate_is_found_whatever_is_claimed(rate, claimed, frames):
    timing = cadence_of([n / rate for n in range(frames)], claimed)
    assert (timing.rate.exact, timing.constant) == (rate, True)


@given(st.lists(st.integers(4, 3000), min_size=1, max_size=60))
def test_no_frame_of_a_variable_rate_moves_far(gaps):
    times = [sum(gaps[:n]) / 1000 for n in range(len(gaps) + 1)]
    rate = cadence_of(times).rate.exact
    assert all(abs(round(time * rate) / rate - time) <= 0.036 for time in times)


def test_a_lost_connection_is_not_damage():
    log = Log()
    log.add("[http @ 0x1] [error] Stream ends prematurely at 10, should be 20")
    assert (log.lost_connection, log.shows_damage) == (True, False)


@given(st.binary(max_size=80), st.binary(max_size=80))
def test_any_fragment_is_read_or_called_malformed(tmp_path, defaults, run):
    track = boxes.box(b"traf", boxes.box(b"tfhd", defaults), boxes.box(b"trun", run))
    path = tmp_path / "any.mp4"
    path.write_bytes(boxes.box(b"moov") + boxes.box(b"moof", track))
    with contextlib.suppress(boxes.MalformedMp4):
        samples = fragments.read(path).samples
        assert all(0 <= s.position < s.position + s.bytes <= path.stat().st_size for s in samples)


@given(
    st.integers(0, 10**8),
    st.integers(1, 10**6),
    st.text(st.characters(categories=["L"]), min_size=1),
)
def test_a_cue_reads_back_as_written(start, length, text):
    (cue,) = webvtt.read(webvtt.write([webvtt.Cue(start / 1000, (start + length) / 1000, text)]))
    assert (cue.start, cue.end) == pytest.approx((start / 1000, (start + length) / 1000), abs=1e-6)
    assert cue.text == text
