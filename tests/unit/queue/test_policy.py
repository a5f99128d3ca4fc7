from hypothesis import given
from hypothesis import strategies as st

from transcoder.domain.policy import Policy


def test_retries_wait_10_20_and_40_seconds_with_a_little_jitter():
    for failures, seconds in enumerate((10, 20, 40), 1):
        delays = {Policy().delay_after(failures) for _ in range(50)}
        assert len(delays) > 1
        assert seconds <= min(delays) <= max(delays) <= 1.1 * seconds


@given(st.integers(1, 1000))
def test_no_retry_waits_much_more_than_an_hour(failures):
    assert Policy().delay_after(failures) <= 1.1 * 3600
