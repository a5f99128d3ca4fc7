"""Answers one request, given as JSON in the first argument, with lines of JSON."""

import sys

import msgspec

from transcoder.domain.errors import CodedError, JobFailed
from transcoder.speech import models, recognizer
from transcoder.speech.cache import ready_folder
from transcoder.speech.messages import (
    DetectLanguage,
    Downloading,
    Failed,
    Fetch,
    Recognized,
    Reply,
    Request,
)


def _send(reply: Reply) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    request: Request = msgspec.json.decode(sys.argv[1], type=Request)
    try:
        if isinstance(request, Fetch):
            models.ensure(request.model, lambda done, total: _send(Downloading(done, total)))
            _send(Recognized())
        elif isinstance(request, DetectLanguage):
            _send(recognizer.detect_language(ready_folder(request.model), request))
        else:
            _send(recognizer.transcribe(ready_folder(request.model), request))
    except CodedError as fault:
        _send(Failed(fault.code, fault.reason, isinstance(fault, JobFailed)))


if __name__ == "__main__":
    main()
