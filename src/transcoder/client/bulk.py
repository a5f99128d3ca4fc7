"""The client's calls that change every job that a filter matches."""

from typing import Any, TypedDict, Unpack

from transcoder.client.accounts import Moment
from transcoder.client.transport import Transport, given_fields


class Selection(TypedDict, total=False):
    """The filters of `Client.jobs`. With none of them, `all` must be true."""

    status: str | None
    job_type: str | None
    external_id: str | None
    failure_code: str | None
    account: str | None
    search: str | None
    start: Moment | None
    end: Moment | None
    all: bool


class BulkCalls:
    _transport: Transport

    def cancel_jobs(self, **filters: Unpack[Selection]) -> int:
        """Cancel every unfinished job that the filters match, and return their number."""
        return self._change_all("/api/jobs/cancel", "cancelled", filters)

    def delete_jobs(self, **filters: Unpack[Selection]) -> int:
        """Delete every job that the filters match, and return their number."""
        return self._change_all("/api/jobs/delete", "deleted", filters)

    def _change_all(self, path: str, counted: str, filters: Selection) -> int:
        count, cursor = 0, None
        while True:
            body = given_fields(cursor=cursor, **filters)
            reply = self._transport.call(dict[str, Any], "POST", path, json=body)
            count += int(reply[counted])
            if (cursor := reply["nextCursor"]) is None:
                return count
