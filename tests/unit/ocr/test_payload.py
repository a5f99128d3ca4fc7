import msgspec
import pytest

from transcoder.domain.errors import JobFailed, Refused
from transcoder.jobtypes.ocr.payload import OcrPayload, accept, select_pages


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


@pytest.mark.parametrize(
    ("language", "advice"),
    [
        ("de", "Did you mean deu?"),
        ("pt-BR", "Did you mean por?"),
        ("zh", "Did you mean chi_sim or chi_tra?"),
        ("ENG", "Did you mean eng?"),
        ("deu+eng", "List each by itself"),
        ("../klingon", "TRANSCODER_OCR_CUSTOM_LANGUAGES"),
    ],
)
def test_an_unknown_language_is_refused_at_submit(language, advice):
    with pytest.raises(Refused, match=r"`payload\.languages\[1\]`") as caught:
        accept((), OcrPayload(languages=("eng", language)))
    assert advice in caught.value.reason


def test_tesseracts_models_and_the_operators_own_are_accepted():
    payload = OcrPayload(languages=("grc", "script/Latin", "Fraktur", "receipts"))
    assert accept({"receipts"}, payload) == payload
