"""What the service offers, and how it is doing."""

from typing import Any

from transcoder.client.arguments import given
from transcoder.client.blocking import call
from transcoder.client.errors import ClientError, is_temporary
from transcoder.client.transport import Calls
from transcoder.documents import Health, JobTypeDocument
from transcoder.domain.stats import Stats
from transcoder.domain.workers import Worker


class ServiceCalls(Calls):
    @call
    async def workers(self, *, include_lost: bool = False) -> list[Worker]:
        """The live workers, and if asked those that were lost in the last day."""
        params = given(includeLost=include_lost or None)
        return await self._transport.call(list[Worker], "GET", "/api/jobs/workers", params=params)

    @call
    async def presets(self) -> list[dict[str, Any]]:
        """Each preset, with the outputs that it stands for."""
        return await self._transport.call(list[dict[str, Any]], "GET", "/api/presets")

    @call
    async def job_types(self) -> list[JobTypeDocument]:
        """Each job type, with the JSON Schema of its payload."""
        return await self._transport.call(list[JobTypeDocument], "GET", "/api/job-types")

    @call
    async def stats(self, *, minutes: int | None = None) -> Stats:
        """Your jobs by status, their history over `minutes`, and the dead letters by cause."""
        return await self._transport.call(Stats, "GET", "/api/stats", params=given(minutes=minutes))

    @call
    async def metrics(self) -> str:
        """The metrics, in Prometheus's text format."""
        return (await self._transport.fetch("GET", "/metrics"))[1].decode()

    @call
    async def health(self) -> Health:
        """The state of each part, also when one is down."""
        _, body = await self._transport.fetch("GET", "/healthz", also_accept=503)
        return self._transport.decode(Health, body, has_envelope=False)

    @call
    async def is_healthy(self) -> bool:
        """Whether the service answers, and can do its work."""
        try:
            await self._transport.fetch("HEAD", "/healthz")
        except ClientError as error:
            if is_temporary(error):
                return False
            raise
        return True
