"""The watermark and burnt-in subtitles are where and when they were asked for."""

import io

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image, ImageChops

from tests.support import hls
from tests.support.clips import run_ffmpeg
from tests.support.signals import H264
from transcoder.domain.errors import JobFailed, Refused

pytestmark = pytest.mark.oldest_ffmpeg

ORANGE = (240, 120, 20)
HDR = "-c:v ffv1 -vf format=yuv420p10le,setparams=colorspace=bt2020nc:color_primaries=bt2020"
BURNT = [{"kind": "video", "burnSubtitles": "subtitles"}, {"kind": "subtitles"}]


def black(folder, size="320x180", seconds=1, options=H264, cues=()):
    """Black video that would be copied if nothing were drawn. `cues` are (start, end, text)."""
    arguments = [f"-f lavfi -i color=black:{size}:10:d={seconds}"]
    if cues:
        blocks = (f"1\n00:00:0{a:.3f} --> 00:00:0{b:.3f}\n{text}\n\n" for a, b, text in cues)
        (folder / "cues.srt").write_text("".join(blocks), encoding="utf-8")
        arguments += ["-i", folder / "cues.srt", "-c:s copy"]
    run_ffmpeg(*arguments, "-g 10", options, path := folder / ("in.mkv" if cues else "in.mp4"))
    return path


def logo(folder, name="logo.png", colour=ORANGE, size=(80, 40)):
    Image.new("RGB", size, colour).save(folder / name)
    return folder / name


def frames(path):
    if path.suffix == ".webp":
        with Image.open(path) as image:
            return [image.convert("RGB")]
    data = run_ffmpeg(
        "-i", path, "-an -sws_flags accurate_rnd -pix_fmt rgb24 -c:v ppm -f rawvideo -"
    )
    header = data[: data.index(b"255\n") + 4]
    return [Image.open(io.BytesIO(header + part)) for part in data.split(header)[1:]]


def lit(frame):
    """The box around all that is not black, as shares of the frame's width."""
    box = frame.convert("L").point(lambda level: 255 * (level > 60)).getbbox()
    return box and tuple(side / frame.width for side in box)


async def test_a_watermark_is_in_one_place_on_every_output(driver, tmp_path):
    outputs = [
        {"kind": "video"},
        {"kind": "hls", "resolutions": [90, 180], "segmentSeconds": 1},
        {"kind": "poster"},
        {"kind": "preview", "format": "gif", "resolution": 90},
    ]
    mark = {"input": logo(tmp_path), "position": "top-right", "width": 0.25, "margin": 0.05}
    clip = black(tmp_path, seconds=2)
    run = await driver(chunk_seconds=1).run(clip, watermark=mark, outputs=outputs)
    files = [hls.joined(run.folder / rung["path"]) for rung in run.output("hls")["renditions"]]
    for path in (*files, *map(run.file, ("video", "poster", "preview"))):
        for frame in frames(path):
            assert lit(frame) == pytest.approx((0.7, 0.05, 0.95, 0.175), abs=0.01), path
            centre = frame.getpixel((0.82 * frame.width, 0.11 * frame.width))
            assert centre == pytest.approx(ORANGE, abs=8), path


@pytest.mark.parametrize(
    ("fields", "size", "wanted"),
    [
        ({}, (80, 40), (0.82, 0.4575, 0.97, 0.5325)),
        ({"position": "center", "width": 0.5}, (10, 5), (0.25, 0.156, 0.75, 0.406)),
        ({"position": "bottom-left", "margin": 0}, (9, 9), (0, 0.4125, 0.15, 0.5625)),
        ({"position": "top-left", "width": 1}, (10, 40), (0.03, 0, 0.17, 0.5625)),
    ],
)
async def test_a_watermark_stays_inside_the_frame(transcode, tmp_path, fields, size, wanted):
    mark = {"input": logo(tmp_path, size=size), **fields}
    run = await transcode(black(tmp_path), watermark=mark, outputs=[{"kind": "poster", "at": 0}])
    assert lit(frames(run.file())[0]) == pytest.approx(wanted, abs=0.008)


def turned_jpeg(path):
    image, exif = Image.new("RGB", (40, 40)), Image.Exif()
    image.paste("white", (0, 20, 40, 40))
    exif[0x0112] = 6
    image.save(path, "JPEG", exif=exif)


def half_clear(format, mode):
    def save(path):
        image = Image.new("RGBA", (40, 40), "white")
        image.paste((255, 0, 0, 0), (20, 0, 40, 40))
        image.convert(mode).save(path, format)

    return save


def deep_grey(path):
    Image.frombytes("I;16", (40, 1), 20 * b"\xff\xff" + 20 * b"\x00\x01").resize((40, 40)).save(
        path, "PNG"
    )


@pytest.mark.parametrize(
    "save", [turned_jpeg, half_clear("WEBP", "RGBA"), half_clear("PNG", "P"), deep_grey]
)
async def test_an_image_is_drawn_as_a_viewer_shows_it(transcode, tmp_path, save):
    save(image := tmp_path / "logo")
    mark = {"input": image, "position": "top-left", "margin": 0, "width": 0.5, "opacity": 0.5}
    run = await transcode(black(tmp_path), watermark=mark, outputs=[{"kind": "poster", "at": 0}])
    (frame,) = frames(run.file())
    for y in (30, 130):
        assert frame.getpixel((40, y)) == pytest.approx((128, 128, 128), abs=5)
        assert frame.getpixel((120, y)) == pytest.approx((0, 0, 0), abs=5)


@pytest.mark.parametrize(("transfer", "white"), [("smpte2084", 0.58), ("arib-std-b67", 0.75)])
async def test_graphics_keep_their_colours_on_hdr(transcode, tmp_path, transfer, white):
    image = Image.new("RGB", (80, 40), ORANGE)
    image.paste("white", (40, 0, 80, 40))
    image.save(tmp_path / "logo.png")
    mark = {"input": tmp_path / "logo.png", "position": "top-left", "margin": 0, "width": 0.5}
    clip = black(tmp_path, "640x360", 0.2, f"{HDR}:color_trc={transfer}", [(0, 1, "<b>HHH</b>")])
    kept = {**BURNT[0], "name": "hdr", "codec": "hevc", "keepHdr": True}
    run = await transcode(clip, watermark=mark, outputs=[*BURNT, kept])
    assert frames(run.file("video"))[0].getpixel((80, 80)) == pytest.approx(ORANGE, abs=6)
    luma = run_ffmpeg("-i", run.file("hdr"), "-frames:v 1 -pix_fmt yuv420p10le -f rawvideo -")
    levels = [(level - 64) / 876 for level in memoryview(luma).cast("H")[: 640 * 360]]
    assert levels[80 * 640 + 240] == pytest.approx(white, abs=0.01)
    assert max(levels[300 * 640 :]) == pytest.approx(white, abs=0.1)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda data: b"<svg/>", "is not a PNG, JPEG or WebP"),
        (lambda data: data[:-40], "is damaged or cut off"),
        (lambda data: data, "has more than 60,000 pixels"),
    ],
)
async def test_a_bad_image_fails_the_job_at_once(driver, tmp_path, spoil, fault):
    image = logo(tmp_path, size=(300, 300) if "pixels" in fault else (200, 200))
    image.write_bytes(spoil(image.read_bytes()))
    running = driver(max_pixels=60_000)
    with pytest.raises(JobFailed, match=f"`watermark.input` {fault}"):
        await running.run(black(tmp_path), watermark={"input": image})
    assert running.last.tasks == ["start"]


async def test_cues_are_on_exactly_their_frames(whole_or_cut, tmp_path):
    clip = black(tmp_path, seconds=4, cues=[(0.7, 1.2, "One"), (1.9, 3.1, "Two")])
    outputs = [*BURNT, {"kind": "video", "name": "clean"}]
    run = await whole_or_cut(clip, trim={"start": 0.5}, outputs=outputs)
    shown = [at for at, frame in enumerate(frames(run.file("video"))) if lit(frame)]
    assert shown == [*range(2, 7), *range(14, 26)]
    assert not any(map(lit, frames(run.file("clean"))))


@pytest.mark.parametrize(("repeats", "chunk_seconds"), [(2, 0.5), (9, 0)])
async def test_overlays_follow_a_cropped_timeline(driver, tmp_path, repeats, chunk_seconds):
    """The longer timeline has more clips than can be open at once."""
    paint = "-vf drawbox=0:0:80:180:white:fill"
    clip = black(tmp_path, seconds=2, options=f"{paint} {H264}", cues=[(1.2, 1.3, "Cue")])
    mark = {"input": logo(tmp_path), "position": "top-left", "width": 0.25, "margin": 0}
    run = await driver(chunk_seconds=chunk_seconds).run(
        clip,
        clips=repeats * [{"start": 1.1, "end": 1.4}, {"end": 0.2}],
        crop={"x": 120, "width": 200, "height": 180},
        watermark=mark,
        outputs=BURNT,
    )
    boxes = [lit(frame) for frame in frames(run.file("video"))]
    assert [box[3] > 0.5 for box in boxes] == repeats * [False, True, False, False, False]
    marks = [box for box in boxes if box[3] <= 0.5]
    assert marks == 4 * repeats * [pytest.approx((0, 0, 0.25, 0.125), abs=0.011)]


@pytest.mark.parametrize("preset", ["audio", "480p"])
def test_subtitles_beside_a_preset_are_burnt_into_every_video(driver, preset):
    extra = [{"kind": "video", "name": "vertical", "aspect": "9:16"}, {"kind": "subtitles"}]
    payload = {"preset": preset, "extraOutputs": extra, "burnSubtitles": "subtitles"}
    videos = [each for each in driver().accept(payload).outputs if each.kind == "video"]
    assert {each.burn_subtitles for each in videos} == {"subtitles"}


async def test_text_fits_a_vertical_frame_and_is_never_a_command(transcode, tmp_path):
    texts = [
        "This line was broken for a wide frame,\nand so was this one, which follows it.",
        "x" * 70,
        r"a\Nb\h{ [x]; ':",
        "a",
        "\u266a \u041f\u0440\u0438\u0432\u0435\u0442 \u0645\u0631\u062d\u0628\u0627",
    ]
    cues = [(n / 10, (n + 1) / 10, text) for n, text in enumerate(texts)]
    outputs = [{**BURNT[0], "aspect": "9:16", "burnSubtitles": "subtitles.1"}, BURNT[1]]
    run = await transcode(black(tmp_path, "1136x640", 0.5, cues=cues), outputs=outputs)
    boxes = [lit(frame) for frame in frames(run.file("video"))]
    assert all(0.04 < left < right < 0.96 and bottom < 1.52 for left, _, right, bottom in boxes)
    heights = [bottom - top for _, top, _, bottom in boxes]
    assert [height > 0.1 for height in heights] == [True, True, False, False, False]
    assert heights[3] > 0.025
    assert not any("Fontconfig" in log for _, log in run.commands)


def square_font(path, character):
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0))
    for corner in ((0, 800), (800, 800), (800, 0)):
        pen.lineTo(corner)
    pen.closePath()
    builder.setupGlyphOrder([".notdef", "square"])
    builder.setupCharacterMap({ord(character): "square"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "square": (1000, 0)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Squares", "styleName": "Regular"})
    builder.setupOS2(usWinAscent=800, usWinDescent=200)
    builder.setupPost()
    builder.save(path)


async def test_a_script_needs_a_font_that_has_it(driver, tmp_path):
    clip = black(tmp_path, "640x360", 0.1, cues=[(0, 1, "\u4e2d")])
    with pytest.raises(JobFailed, match=r"no font has U\+4E2D CJK"):
        await driver().run(clip, outputs=BURNT)
    (fonts := tmp_path / "fonts").mkdir()
    square_font(fonts / "Squares.TTF", "\u4e2d")
    (frame,) = frames((await driver(fonts_dir=str(fonts)).run(clip, outputs=BURNT)).file("video"))
    glyph = frame.crop([round(side * 640) for side in lit(frame)]).convert("L")
    assert glyph.size == pytest.approx((14, 14), abs=2)
    assert ImageChops.invert(glyph).crop((2, 2, 12, 12)).getextrema()[1] < 30


async def test_burning_needs_a_track(transcode, tmp_path):
    with pytest.raises(Refused, match=r"outputs\[0\].burnSubtitles` must name"):
        await transcode(black(tmp_path), outputs=BURNT[:1])
    with pytest.raises(JobFailed, match="has no such track"):
        await transcode(black(tmp_path), outputs=BURNT)
