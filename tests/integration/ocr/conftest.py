import asyncio

import pytest

from tests.integration.ocr.driver import Driver, find_tesseract


@pytest.fixture(scope="session")
def tesseract():
    path = asyncio.run(find_tesseract())

    async def program():
        return path

    return program


@pytest.fixture
def read(tmp_path, tesseract):
    return Driver(tmp_path, tesseract).run


@pytest.fixture
def read_without_tesseract(tmp_path):
    async def program():
        raise AssertionError("Tesseract was asked for")

    return Driver(tmp_path, program).run
