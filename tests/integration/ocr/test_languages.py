"""With no language named, each page's script and languages are found."""

import random
import shlex
import subprocess
from pathlib import Path

import pytest
from PIL import Image
from reportlab.pdfbase import ttfonts

from tests.integration.ocr.documents import Writer, as_tiff, error_rate, render_pages
from tests.integration.ocr.driver import Driver
from transcoder.domain.errors import SetupError

TEXTS = {
    "eng": "The committee met on Tuesday to discuss the new bridge over the river.",
    "deu": "Früher mußten die Bürger täglich mit der Fähre über den großen Fluß.",
    "fra": "Les élèves sont arrivés très tôt à l'école, où la leçon avait déjà commencé.",
    "spa": "El niño pequeño caminó hacia la estación con su compañera por la mañana.",
    "pol": "Wczoraj poszliśmy na długi spacer wzdłuż rzeki, bo pogoda była piękna.",
    "rus": "Вчера вечером мы долго гуляли по набережной и вернулись поздно ночью.",
    "ukr": "Учора ввечері ми довго гуляли вздовж річки і повернулися пізно вночі.",  # noqa: RUF001
    "ell": "Χθες το βράδυ κάναμε μια μεγάλη βόλτα δίπλα στο ποτάμι, φίλοι.",
}


def written(path, *texts):
    writer = Writer(path, (420, 90 + 45 * len(texts)))
    for text in texts:
        writer.text(text, width=250, font="Fira")
    return writer.save().path


@pytest.fixture
def scan(tmp_path):
    def make(*pages, angle=0):
        """Each page is its languages, as in "eng deu"."""
        paths = (written(tmp_path / "a.pdf", *map(TEXTS.get, page.split())) for page in pages)
        images = [render_pages(path, dpi=250)[0].rotate(angle, expand=True) for path in paths]
        return as_tiff(tmp_path / "scan.tif", images)

    return make


@pytest.fixture
async def only_english(tmp_path, tesseract):
    """A Tesseract as a distribution installs it."""
    real, folder, wrapper = await tesseract(), tmp_path / "tessdata", tmp_path / "tesseract"
    listing = subprocess.run([real, "--list-langs"], capture_output=True, text=True, check=True)
    folder.mkdir()
    (folder / "eng.traineddata").symlink_to(Path(listing.stdout.split('"')[1], "eng.traineddata"))
    wrapper.write_text(f'#!/bin/sh\nTESSDATA_PREFIX={folder} exec {real} "$@"\n')
    wrapper.chmod(0o755)

    async def program():
        return wrapper

    return program


def languages_run(run):
    commands = (shlex.split(command) for command, _ in run.commands)
    return {command[command.index("-l") + 1] for command in commands}


async def test_each_page_is_read_in_its_own_language(read, scan):
    run = await read(scan(*TEXTS, "deu"))
    assert run.texts == [*TEXTS.values(), TEXTS["deu"]]
    assert [page["languages"] for page in run.pages] == [[name] for name in (*TEXTS, "deu")]
    assert [page["script"] for page in run.pages[4:8]] == ["Latin", *["Cyrillic"] * 2, "Greek"]
    assert (run.result["languages"][0], set(run.result["languages"])) == ("deu", set(TEXTS))
    assert (run.result["languagesDetected"], run.result["warnings"]) == (True, [])


@pytest.mark.parametrize("page", ["eng deu", "rus eng"])
async def test_two_languages_on_one_page_are_both_read(read, scan, page):
    run = await read(scan(page))
    assert run.contents == [TEXTS[name] for name in page.split()]
    assert set(run.result["languages"]) == set(page.split())


@pytest.mark.parametrize("angle", [90, 180])
async def test_a_rotated_page_in_another_script_is_put_upright(read, scan, angle):
    run = await read(scan("rus", angle=angle))
    assert (run.text, run.pages[0]["rotation"]) == (TEXTS["rus"], angle)


async def test_a_few_lines_on_a_grainy_page_get_their_language(read, tmp_path):
    page = Image.new("L", (1700, 2200), 255)
    page.paste(render_pages(written(tmp_path / "a.pdf", TEXTS["spa"]), dpi=200)[0], (100, 100))
    rng = random.Random(1)
    grain = Image.frombytes("L", page.size, rng.randbytes(page.width * page.height))
    Image.blend(page, grain, 0.18).save(tmp_path / "grainy.tif")
    run = await read(tmp_path / "grainy.tif")
    assert (run.text, run.result["languages"]) == (TEXTS["spa"], ["spa"])


async def test_an_english_page_tries_no_other_language(read, scan):
    assert languages_run(await read(scan("eng"))) == {"eng"}


async def test_named_languages_are_used_as_they_are(tmp_path, tesseract, scan):
    driver = Driver(tmp_path, tesseract, ocr_languages=("fra",))
    for payload, used in (({}, "fra"), ({"languages": ["eng"]}, "eng")):
        run = await driver.run(scan("deu"), **payload)
        assert languages_run(run) == {used}
        assert (run.result["languages"], run.result["languagesDetected"]) == ((used,), False)


async def test_the_language_of_a_text_layer_is_named(read_without_tesseract, tmp_path):
    run = await read_without_tesseract(written(tmp_path / "a.pdf", TEXTS["rus"]))
    assert (run.text, run.result["languages"]) == (TEXTS["rus"], ["rus"])


async def test_cyrillic_that_a_layer_maps_to_latin_is_recognised(read, tmp_path, monkeypatch):
    make = ttfonts.makeToUnicodeCMap
    monkeypatch.setattr(
        ttfonts,
        "makeToUnicodeCMap",
        lambda name, codes: make(
            name, [chr(code).encode("cp1251", "replace")[0] for code in codes]
        ),
    )
    run = await read(written(tmp_path / "a.pdf", TEXTS["rus"]))
    assert (run.text, run.pages[0]["method"]) == (TEXTS["rus"], "ocr")


async def test_languages_that_the_machine_lacks_are_fetched(
    tmp_path, tesseract, only_english, scan
):
    run = await Driver(tmp_path, only_english, tessdata=tesseract).run(scan("deu", "rus"))
    assert (run.texts, run.result["warnings"]) == ([TEXTS["deu"], TEXTS["rus"]], [])


async def test_the_result_says_so_when_a_language_cannot_be_fetched(tmp_path, only_english, scan):
    attempts = []

    async def offline():
        attempts.append(None)
        raise SetupError("There is no network.")

    run = await Driver(tmp_path, only_english, tessdata=offline).run(scan("eng", "deu", "rus"))
    german, russian = run.result["warnings"]
    assert "page 2 seems to be in the language `deu`, whose data Tesseract lacks" in german
    assert "page 3 could not be read, and may be in a script whose language data" in russian
    assert (run.texts[0], run.result["languages"]) == (TEXTS["eng"], ["eng"])
    assert error_rate(TEXTS["deu"], run.texts[1]) < 0.25
    assert len(attempts) == 1
