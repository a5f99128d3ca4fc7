"""When a viewer's segments are due, which is the order in which workers encode them."""

from hypothesis import given
from hypothesis import strategies as st

from transcoder.domain.demand import TrackSegment, Viewer

COUNT = 1000


def segment(number, track=1):
    return TrackSegment(track, number, COUNT, 4.0, "video")


def due(viewer):
    return {each.number: time for each, time in viewer.deadlines().items()}


def load(viewer, number, start, end, aborted=False):
    """Returns when it was due."""
    viewer.start_request(segment(number), start)
    time = due(viewer)[number]
    viewer.end_request(segment(number), end, aborted=aborted)
    return time


def test_a_seek_is_due_at_once_and_what_follows_when_it_would_be_played():
    viewer = Viewer()
    viewer.start_request(segment(50), 100)
    assert due(viewer) == {50: 100, 51: 104, 52: 108}
    viewer.end_request(segment(50), 102, aborted=False)
    viewer.start_request(segment(51, track=2), 102)
    assert due(viewer) == {51: 104, 52: 108, 53: 112}
    viewer.end_request(segment(51, track=2), 103, aborted=True)
    assert due(viewer) == {}
    viewer.start_request(segment(COUNT - 1), 103)
    assert due(viewer) == {COUNT - 1: 103}


def test_a_retry_keeps_its_place_but_not_for_ever():
    viewer = Viewer()
    assert [load(viewer, 7, 0, 7), load(viewer, 7, 9, 16), load(viewer, 7, 18, 19)] == [0, 0, 8]


def test_a_player_that_has_stalled_is_served_at_once():
    viewer = Viewer()
    assert [load(viewer, 0, 0, 6), load(viewer, 1, 6, 8)] == [0, 6]


@given(st.permutations(range(40)))
def test_a_downloader_puts_at_most_two_segments_before_the_next_viewer(order):
    downloader = Viewer()
    for number in order:
        downloader.start_request(segment(number), 0)
    assert sum(time <= 1 for time in due(downloader).values()) <= 2
    assert len(due(downloader)) == 8


def test_a_downloader_in_order_is_ahead_of_other_work_only_at_playing_speed():
    downloader = Viewer()
    leads = [load(downloader, number, number, number + 1) - number for number in range(100)]
    assert leads[:3] == [0, 3, 6]
    assert leads[20:] == [60] * 80


@given(
    st.floats(0.5, 2.5),
)
def test_a_scrubber_is_served_first_for_about_half_of_the_time(wait):
    scrubber, urgent = Viewer(), 0
    for turn in range(round(600 / wait)):
        number, now = 7 * turn % COUNT, turn * wait
        urgent += wait * (load(scrubber, number, now, now + wait, aborted=True) <= now)
    assert 600 / 2 <= urgent <= 600 / 2 + 20 + 2 * wait
