"""Sends a job's request with its files: small ones in a form, and large ones by tus."""

import os
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

import httpx
import msgspec

from transcoder.client.arguments import OnBytes
from transcoder.client.transport import Retrier, Transport
from transcoder.client.uploads import BLOCK, SourceFile, opened, upload_resumably
from transcoder.documents import JobDocument

_RESUMABLE_BYTES = 100_000_000


@dataclass
class JobRequest:
    transport: Transport
    idempotency_key: str | None
    resumable: bool | None
    on_upload: OnBytes
    _parts: dict[str, Path] = field(default_factory=dict, init=False)

    async def send(
        self, url: str, fields: Mapping[str, Any], file: Path | None = None
    ) -> JobDocument:
        """`file` is the job's own input. Each path in the payload is a further one."""
        inputs = {path: await self._input(path) for path in paths_in(fields["payload"])}
        payload = with_inputs(fields["payload"], inputs)
        if file and await self._is_resumable(file):
            payload["input"] = inputs[file] = inputs.get(file) or await self._input(file)
        elif file:
            self._parts["file"] = file
        fields = msgspec.to_builtins({**fields, "payload": payload})
        if not any("uploadId" in each for each in inputs.values()):
            return await self._post(url, fields, self.idempotency_key)
        retrier, key = Retrier(self.transport), self.idempotency_key or str(uuid4())
        while True:  # So that a short outage does not waste a long upload.
            async with retrier.attempt():
                return await self._post(url, fields, key)

    async def _input(self, path: Path) -> dict[str, str]:
        if await self._is_resumable(path):
            return {"uploadId": await upload_resumably(self.transport, path, self.on_upload)}
        name = f"input{len(self._parts) + 1}"
        self._parts[name] = path
        return {"part": name}

    async def _is_resumable(self, path: Path) -> bool:
        if self.resumable is not None:
            return self.resumable
        if self.idempotency_key is not None:
            return False
        return (await self.transport.offload(path.stat)).st_size >= _RESUMABLE_BYTES

    async def _post(self, url: str, fields: Mapping[str, Any], key: str | None) -> JobDocument:
        headers = {"Idempotency-Key": key} if key else {}
        if not self._parts:
            return await self.transport.call(JobDocument, "POST", url, headers=headers, json=fields)
        texts = {
            name: value if isinstance(value, str) else msgspec.json.encode(value).decode()
            for name, value in fields.items()
        }
        async with AsyncExitStack() as stack:
            files = {
                name: await stack.enter_async_context(opened(self.transport, path))
                for name, path in self._parts.items()
            }
            parts = {name: (file.label, file) for name, file in files.items()}
            # Only its body and the headers that describe that are used.
            form = await self.transport.offload(
                lambda: httpx.Request("POST", url, data=texts, files=parts)
            )
            body = self._blocks(iter(cast(httpx.SyncByteStream, form.stream)), [*files.values()])
            reply = await self.transport.send("POST", url, {**form.headers, **headers}, body)
        return self.transport.decode(JobDocument, reply)

    async def _blocks(
        self, chunks: Iterator[bytes], files: list[SourceFile]
    ) -> AsyncGenerator[bytes]:
        """httpx reads a form's files as it encodes them, which would block an event loop."""
        reported = dict.fromkeys(files, 0)
        while block := await self.transport.offload(_next_block, chunks):
            for file in files:
                if file.tell() > reported[file]:
                    reported[file] = file.tell()
                    self.on_upload(reported[file], file.size)
            yield block


def paths_in(payload: Mapping[str, Any]) -> list[Path]:
    """The local files that a payload names, each once."""
    paths: dict[Path, None] = {}
    msgspec.to_builtins(payload, enc_hook=lambda value: paths.setdefault(_path(value)))
    return list(paths)


def with_inputs(payload: Mapping[str, Any], inputs: Mapping[Path, object]) -> dict[str, Any]:
    """The payload, with each local file replaced."""
    replaced: dict[str, Any] = msgspec.to_builtins(payload, enc_hook=lambda v: inputs[_path(v)])
    return replaced


def _path(value: object) -> Path:
    if not isinstance(value, os.PathLike):
        raise TypeError(f"A payload cannot hold a {type(value).__name__}.")
    return Path(value)


def _next_block(chunks: Iterator[bytes]) -> bytes:
    block = bytearray()
    while len(block) < BLOCK and (chunk := next(chunks, None)) is not None:
        block += chunk
    return bytes(block)
