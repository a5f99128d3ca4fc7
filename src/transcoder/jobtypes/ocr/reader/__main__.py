"""Executes commands from the worker. See `messages.py`."""

import errno
import os
import socket
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import msgspec

from transcoder.domain.errors import JobFailed
from transcoder.jobtypes.ocr.messages import (
    OUT_OF_MEMORY,
    Command,
    DocumentInfo,
    InputError,
    ReadPage,
    Reply,
    Request,
)
from transcoder.jobtypes.ocr.payload import select_pages
from transcoder.jobtypes.ocr.reader.formats.sniff import open_document


def _main() -> None:
    worker = socket.socket(fileno=os.dup(1))
    worker.setblocking(True)
    os.dup2(2, 1)  # What a library prints goes to the log.
    incoming = worker.makefile("rb")

    def send(reply: Reply) -> None:
        worker.sendall(msgspec.json.encode(reply) + b"\n")

    def ask(request: Request) -> bytes:
        send(request)
        if not (answer := incoming.readline()):
            raise SystemExit(1)
        return answer

    for line in incoming:
        try:
            send(_execute(msgspec.json.decode(line, type=Command), ask))
        except JobFailed as failure:
            send(InputError(failure.code, failure.reason))
        except (MemoryError, OSError) as error:
            if isinstance(error, OSError) and error.errno != errno.ENOMEM:
                raise
            raise SystemExit(OUT_OF_MEMORY) from None


def _execute(command: Command, ask: Callable[[Request], bytes]) -> Reply:
    with closing(open_document(Path(command.source), command.settings)) as document:
        if isinstance(command, ReadPage):
            from transcoder.jobtypes.ocr.reader.page import read_page  # Slow to import.

            return read_page(document, command, ask)
        count = document.page_count()
        for number in select_pages(command.pages, count, command.settings.ocr_max_pages):
            document.check(number)
        return DocumentInfo(document.format, count)


if __name__ == "__main__":
    _main()
