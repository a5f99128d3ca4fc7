"""Routes that show a caller its own account, and usage."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, cast

import msgspec
from anyio.to_thread import run_sync
from litestar import Response, get
from litestar.params import QueryParameter

from transcoder.api.access.guard import READ
from transcoder.api.http.bodies import refuse_unknown_parameters
from transcoder.api.http.envelope import Envelope, ok
from transcoder.api.http.errors import errors
from transcoder.api.http.ranges import attachment
from transcoder.api.jobs.routes import AccountFilter, From, To
from transcoder.api.state import Request, api_of, services_of
from transcoder.app.accounts.usage import report_usage
from transcoder.documents import CallerDocument, UsageReport
from transcoder.domain.access import Scope
from transcoder.domain.periods import parse_period
from transcoder.domain.usage import Usage

By = Annotated[
    Literal["account", "day"],
    QueryParameter(description="`day` gives an item for each account and day: by default, 30."),
]
Format = Annotated[
    Literal["json", "csv"] | None, QueryParameter(description="By default, as `Accept` asks.")
]

# A spreadsheet runs a cell that begins like a formula. In many locales a semicolon begins a cell.
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=\s*[=+@-])")


@get("/api/caller", opt=READ, responses=errors())
async def get_caller(request: Request) -> Envelope[CallerDocument]:
    """Show what your key may do, and its account with the limits."""
    caller, settings = request.user, api_of(request).settings
    return ok(
        CallerDocument(
            account=caller.account,
            scopes=[each for each in Scope if caller.has_scope(each)],
            max_link_seconds=settings.max_link_seconds,
            allows_lasting_links=settings.allows_lasting_links,
        )
    )


@get("/api/usage", opt=READ | {"has_csv": True}, responses=errors(404))
async def get_usage(
    request: Request,
    start: From = None,
    to: To = None,
    account: AccountFilter = None,
    by: By = "account",
    format: Format = None,
) -> Response[Envelope[UsageReport]]:
    """Show what each account used, in whole days of UTC. Only an admin sees other accounts."""
    refuse_unknown_parameters(request, ["from", "to", "account", "by", "format"])
    db, period = services_of(request).db, parse_period(start, to)
    items = await report_usage(db, request.user, account, period, by_day=by == "day")
    asked = request.accept.best_match(["application/json", "text/csv"])
    if format == "csv" or (format is None and asked == "text/csv"):
        headers = {"Content-Disposition": attachment("usage.csv")}
        text = await run_sync(_as_csv, items)
        return Response(cast(Any, text), media_type="text/csv", headers=headers)
    return Response(ok(UsageReport(items)))


def _as_csv(items: Sequence[Usage]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(field.encode_name for field in msgspec.structs.fields(Usage))
    writer.writerows(map(_as_text, msgspec.structs.astuple(item)) for item in items)
    return text.getvalue()


def _as_text(value: object) -> object:
    return _FORMULA_START.sub("'", value) if isinstance(value, str) else value
