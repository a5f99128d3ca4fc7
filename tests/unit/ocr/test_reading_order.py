from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from transcoder.jobtypes.ocr.reader.imaging import masks
from transcoder.jobtypes.ocr.reader.imaging.raster import Raster
from transcoder.jobtypes.ocr.reader.layout.blocks import analyse_layout
from transcoder.jobtypes.ocr.reader.words import Word, zone_at_baseline

BLANK = Raster(Image.new("L", (400, 400), 255))


def word(text, left, baseline, line, size=10, width=30):
    zone = zone_at_baseline(baseline, left, left + width, size)
    return Word(text, zone, zone, size, line)


@given(
    st.lists(
        st.tuples(st.integers(0, 12), st.integers(1, 25), st.sampled_from([8, 10, 10, 10, 20])),
        max_size=60,
    ),
    st.sampled_from([31, 45]),
)
def test_every_word_comes_out_once_wherever_it_is(places, pitch):
    words = [word(f"w{n}", x * pitch, y * 13, y, size) for n, (x, y, size) in enumerate(places)]
    found = " ".join(block.text for block in analyse_layout(words, BLANK)).split()
    assert sorted(found) == sorted(each.text for each in words)


def test_right_to_left_columns_are_read_from_the_right():
    right, left = "שלום", "עולם"
    words = [
        word(text, start - 33 * zone, 50 + 12 * row, line=(start + row))
        for text, start in ((left, 140), (right, 340))
        for row in range(6)
        for zone in range(5)
    ]
    assert [set(block.text.split()) for block in analyse_layout(words, BLANK)] == [{right}, {left}]


def test_chinese_gets_no_spaces_between_words_or_lines():
    rows = (["今天", "天气", "很好"], ["我们", "去", "公园"])
    words = [
        word(text, 33 * zone, 50 + 12 * row, row)
        for row, texts in enumerate(rows)
        for zone, text in enumerate(texts)
    ]
    assert [block.text for block in analyse_layout(words, BLANK)] == ["今天天气很好我们去公园"]


@given(st.sets(st.tuples(st.integers(0, 7), st.integers(0, 7))))
def test_components_are_those_that_a_flood_fill_finds(points):
    mask = Image.new("L", (8, 8))
    for point in points:
        mask.putpixel(point, 255)
    boxes, left = [], set(points)
    while left:
        patch = [left.pop()]
        for x, y in patch:
            near = {(x + dx, y + dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1)} & left
            left -= near
            patch += near
        xs, ys = zip(*patch, strict=True)
        boxes.append((min(xs), min(ys), max(xs) + 1, max(ys) + 1))
    assert sorted(masks.components(mask)) == sorted(boxes)
