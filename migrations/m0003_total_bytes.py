"""Gives every output of a stored result its `totalBytes`."""

import json
from uuid import UUID

from transcoder.postgres.engine import fetch

ID = "0003_total_bytes"

# The sizes are those of each folder of a job's files.
NEXT_JOBS = """
SELECT id, job_type, result::text, (
    SELECT json_object_agg(folder, bytes)::text FROM (
        SELECT split_part(path, '/', 1) AS folder, sum(coalesce(bytes, octet_length(text))) AS bytes
        FROM files WHERE job_id = jobs.id GROUP BY 1
    ) AS folders
) AS sizes
FROM jobs WHERE id > $1 AND result IS NOT NULL ORDER BY id LIMIT 200
"""
UPDATE = """
UPDATE jobs SET result = changed.result::json
FROM unnest($1::uuid[], $2::text[]) AS changed (id, result) WHERE jobs.id = changed.id
"""


async def forwards() -> None:
    # In Python, since Postgres's JSON functions refuse a string that holds a NUL.
    last = UUID(int=0)
    while rows := await fetch(NEXT_JOBS, last):
        await fetch(UPDATE, [row["id"] for row in rows], [_with_totals(*row[1:]) for row in rows])
        last = rows[-1]["id"]


def _with_totals(job_type: str, text: str, sizes: str | None) -> str:
    result, folders = json.loads(text), json.loads(sizes or "{}")
    for output in result["outputs"]:
        is_folder = job_type == "transcode" and output["kind"] in ("hls", "sprites")
        measured = folders.get(output["name"]) if is_folder else None
        output["totalBytes"] = measured or output.get("totalBytes", output["bytes"])
    return json.dumps(result, separators=(",", ":"))
