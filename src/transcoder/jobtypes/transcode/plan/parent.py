"""What an addition takes from its parent's stored plan."""

from typing import Any

import msgspec
from msgspec.structs import replace

from transcoder.domain.additions import Parent
from transcoder.jobtypes.transcode.plan.job import Fallback, JobPlan
from transcoder.media.timeline import PRIMING_SECONDS


def parent_fallback(parent: Parent) -> Fallback:
    """What decoding found then, so that probing again leads to the same timeline."""
    return msgspec.convert(msgspec.json.decode(parent.shared).get("fallback", {}), Fallback)


def plan_without_source(parent: Parent) -> JobPlan:
    stored = msgspec.json.decode(parent.shared)
    if "names" in stored:  # The first release's, of which only the timing can still be read.
        source = {"container": stored["source"]["container"], "known_span": _span(stored["source"])}
        stored = {"source": source, "timeline": stored["timeline"]}
    return replace(msgspec.convert(stored, JobPlan), remuxed=None, needs=())


def _span(source: dict[str, Any]) -> dict[str, float]:
    """From time 0 of the whole source's timeline."""
    spans = [part["span"] for part in (source["picture"], *source["sounds"][:1]) if part]
    start, first = min(span["start"] for span in spans), spans[0]["start"]
    start = first if first - start <= PRIMING_SECONDS else start
    return {"start": start, "end": max(span["end"] for span in spans)}
