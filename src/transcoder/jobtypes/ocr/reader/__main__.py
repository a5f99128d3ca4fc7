"""Carries out one order from the worker. See `messages.py`."""

import errno
import os
import socket
from pathlib import Path

import msgspec

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.ocr.messages import (
    OUT_OF_MEMORY,
    Order,
    ReadPage,
    Recognise,
    Refusal,
    Reply,
    Surveyed,
)
from transcoder.jobtypes.ocr.payload import chosen_pages
from transcoder.jobtypes.ocr.reader.documents import open_document


def _main() -> None:
    worker = socket.socket(fileno=os.dup(1))
    worker.setblocking(True)
    os.dup2(2, 1)  # What a library prints goes to the log.
    incoming = worker.makefile("rb")

    def say(reply: Reply) -> None:
        worker.sendall(msgspec.json.encode(reply) + b"\n")

    def run_tesseract(segmentation: int) -> None:
        say(Recognise(segmentation))
        if not incoming.readline():
            raise SystemExit(1)

    order: Order = msgspec.json.decode(incoming.readline(), type=Order)
    try:
        document = open_document(Path(order.source), order.settings)
        if isinstance(order, ReadPage):
            from transcoder.jobtypes.ocr.reader.page import read_page

            say(read_page(document, order, run_tesseract))
        else:
            count = document.page_count()
            chosen = chosen_pages(order.pages, count, order.settings.ocr_max_pages)
            for number in chosen:
                document.check(number)
            say(Surveyed(document.format, count, chosen))
    except JobFailed as refusal:
        say(Refusal(refusal.code, refusal.reason))
    except (MemoryError, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.ENOMEM:
            raise
        raise SystemExit(OUT_OF_MEMORY) from None


if __name__ == "__main__":
    _main()
