"""Answers one request, given as JSON in the first argument, with lines of JSON."""

import sys

import msgspec

from transcoder.domain.errors import CodedError, JobFailed
from transcoder.speech import models, recognizer
from transcoder.speech.messages import Downloading, Failed, Prepare, Reply, Request


def _send(reply: Reply) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    request: Request = msgspec.json.decode(sys.argv[1], type=Request)
    try:
        folder = models.ensure(request.model, lambda done, total: _send(Downloading(done, total)))
        if isinstance(request, Prepare):
            _send(recognizer.detect_language(folder, request))
        else:
            _send(recognizer.transcribe(folder, request))
    except CodedError as fault:
        _send(Failed(fault.code, fault.reason, isinstance(fault, JobFailed)))


if __name__ == "__main__":
    main()
