"""Sends a job's request with its files: small ones in a form, and large ones by tus."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec

from transcoder.client.transport import Retrier, Transport
from transcoder.client.uploads import CountedFile, OnBytes, upload_resumably
from transcoder.documents import JobDocument

_RESUMABLE_BYTES = 100_000_000


@dataclass(kw_only=True)
class JobRequest:
    transport: Transport
    retry_seconds: float
    idempotency_key: str | None
    resumable: bool | None
    on_upload: OnBytes
    _inputs: dict[Path, dict[str, str]] = field(default_factory=dict, init=False)
    _parts: dict[str, Path] = field(default_factory=dict, init=False)

    def send(self, url: str, fields: Mapping[str, Any], file: Path | None = None) -> JobDocument:
        """`file` is the job's own input. Each path in the payload is a further one."""
        payload = msgspec.to_builtins(fields["payload"], enc_hook=self._input)
        if file and self._is_resumable(file):
            payload["input"] = self._input(file)
        elif file:
            self._parts["file"] = file
        fields = msgspec.to_builtins({**fields, "payload": payload})
        if not any("uploadId" in each for each in self._inputs.values()):
            return self._post(url, fields, self.idempotency_key)
        retrier, key = Retrier(self.retry_seconds), self.idempotency_key or str(uuid4())
        while True:  # So that a short outage does not waste a long upload.
            with retrier.attempt():
                return self._post(url, fields, key)

    def _input(self, given: object) -> dict[str, str]:
        if not isinstance(given, os.PathLike):
            raise TypeError(f"A payload cannot hold a {type(given).__name__}.")
        if (path := Path(given)) in self._inputs:
            return self._inputs[path]
        if self._is_resumable(path):
            with CountedFile(path, self.on_upload) as content:
                upload_id = upload_resumably(self.transport, Retrier(self.retry_seconds), content)
            self._inputs[path] = {"uploadId": upload_id}
        else:
            name = f"input{len(self._parts) + 1}"
            self._inputs[path], self._parts[name] = {"part": name}, path
        return self._inputs[path]

    def _is_resumable(self, path: Path) -> bool:
        if self.resumable is not None:
            return self.resumable
        return self.idempotency_key is None and path.stat().st_size >= _RESUMABLE_BYTES

    def _post(self, url: str, fields: Mapping[str, Any], key: str | None) -> JobDocument:
        headers = {"Idempotency-Key": key} if key else {}
        if not self._parts:
            return self.transport.call(JobDocument, "POST", url, headers=headers, json=fields)
        texts = {
            name: value if isinstance(value, str) else msgspec.json.encode(value).decode()
            for name, value in fields.items()
        }
        with ExitStack() as stack:
            files = {}
            for name, path in self._parts.items():
                content = stack.enter_context(CountedFile(path, self.on_upload))
                files[name] = (content.label, content)
            return self.transport.call(
                JobDocument, "POST", url, headers=headers, data=texts, files=files
            )
