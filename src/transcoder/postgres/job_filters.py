"""Turns a filter into a WHERE clause that reads about one page of jobs, however many there are."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any

from transcoder.domain.jobs import Job, JobFilter, Total
from transcoder.domain.periods import Period
from transcoder.postgres.engine import fetch

_SAMPLE = 1000
_COMMON = 20  # Hits in the sample, from which reading in order soon fills a page.
_MAX_LISTED = 5000


@dataclass
class Matching:
    where: str = "WHERE deleted_at IS NULL"
    arguments: list[Any] = field(default_factory=list)
    total: Total | None = None  # If it was found on the way.
    share: float = 1  # If under 1: this share of the jobs that `unsearched` matches.
    unsearched: "Matching | None" = None

    def add(self, test: str, value: Any) -> None:
        self.arguments.append(value)
        self.where += " AND " + test.format(f"${len(self.arguments)}")


async def matching(filter: JobFilter) -> Matching:
    found = Matching()
    for column in filter.__struct_fields__:
        if column not in ("period", "search") and (value := getattr(filter, column)) is not None:
            found.add(f"{column} = {{}}", value)
    await _within(found, filter.period)
    if filter.search is not None:
        await _named_like(found, filter.search)
    return found


async def index_names(job: Job) -> None:
    if names := [name for name in (job.filename, job.external_id) if name]:
        await fetch("INSERT INTO job_names VALUES ($1, $2)", job.id, _folded("\n".join(names)))


async def _within(found: Matching, period: Period) -> None:
    """Lists are ordered by number, so each date also becomes a bound on that.

    Only jobs that were inserted together have numbers out of the order of their dates.
    """
    for moment, test, order, bound in (
        (period.start, ">=", "ASC", "number >= {}"),
        (period.end, "<", "DESC", "number <= {}"),
    ):
        if moment is not None:
            nearest = await fetch(
                f"""SELECT number FROM jobs WHERE deleted_at IS NULL AND created_at {test} $1
                ORDER BY created_at {order} LIMIT {_SAMPLE}""",
                moment,
            )
            edge = (min if order == "ASC" else max)((row[0] for row in nearest), default=None)
            found.where += " AND " + ("false" if edge is None else bound.format(edge))
            # `IS TRUE` keeps the planner off the index of dates, which would need a sort.
            found.add(f"(created_at {test} {{}}) IS TRUE", moment)


async def _named_like(found: Matching, text: str) -> None:
    """Common text is found by reading the jobs in order, and rare text by the trigram index."""
    pattern = "%" + re.sub(r"[\\%_]", r"\\\g<0>", _folded(text)) + "%"
    place = f"${len(found.arguments) + 1}"
    has_name = "(SELECT folded FROM job_names WHERE job_id = jobs.id) LIKE {}"
    ((sampled, hits),) = await fetch(
        f"""SELECT count(*), count(*) FILTER (WHERE {has_name.format(place)})
        FROM (SELECT id FROM jobs {found.where} ORDER BY number DESC LIMIT {_SAMPLE}) AS jobs""",
        *(*found.arguments, pattern),
    )
    if sampled < _SAMPLE:
        found.total = Total(hits)
    elif hits >= _COMMON:
        found.unsearched, found.share = Matching(found.where, [*found.arguments]), hits / sampled
    else:
        rows = await fetch(
            f"""SELECT number, count(*) OVER ()
            FROM jobs_named_like({place}) AS job_id,
                LATERAL (SELECT * FROM jobs WHERE id = job_id OFFSET 0) AS jobs
            {found.where} ORDER BY number DESC LIMIT {_MAX_LISTED}""",
            *(*found.arguments, pattern),
        )
        found.total = Total(rows[0][1] if rows else 0)
        if found.total.count == len(rows):
            return found.add("number = ANY({})", [row[0] for row in rows])
        found.add("number <= {}", rows[0][0])
    return found.add(has_name, pattern)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
