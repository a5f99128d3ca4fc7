import msgspec
import pytest

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.ocr.payload import OcrPayload, select_pages


@pytest.mark.parametrize(
    ("pages", "selected"),
    [
        (None, [1, 2, 3, 4, 5]),
        ("3", [3]),
        ("4-", [4, 5]),
        ("-2", [1, 2]),
        (" 5, 1 \u2013 2,2 ", [1, 2, 5]),
        ("4-999999999", [4, 5]),
    ],
)
def test_a_page_range_is_read_as_a_print_dialog_reads_it(pages, selected):
    assert select_pages(pages, count=5, limit=5) == selected


@pytest.mark.parametrize("pages", ["", "-", "0", "3-2", "1-0", "1,,2", "one", "1.5", "1-2-3"])
def test_an_invalid_range_is_refused_at_submit(pages):
    with pytest.raises(msgspec.ValidationError, match="`pages`"):
        msgspec.convert({"pages": pages}, OcrPayload)


def test_the_page_limit_counts_the_pages_selected():
    assert len(select_pages("1-2,9-10", count=10**9, limit=4)) == 4
    with pytest.raises(JobFailed, match="at most 4"):
        select_pages("1-2,9-", count=10**9, limit=4)
