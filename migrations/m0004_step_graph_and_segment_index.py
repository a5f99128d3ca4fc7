"""Makes a job's steps a graph, and replaces stored HLS playlists with the segment index."""

import json
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any
from uuid import UUID

from transcoder.postgres.engine import fetch, run_script

ID = "0004_step_graph_and_segment_index"

# An earlier plan cannot be continued, so each job that could go on starts again from its source.
# Its failures and crashes are not touched, so this spends no retry.
RESTART_UNFINISHED = """
CREATE TEMPORARY TABLE unfinished ON COMMIT DROP AS
SELECT id, status = 'DEAD_LETTER' AS is_stopped FROM jobs
WHERE status IN ('QUEUED', 'PROCESSING', 'DEAD_LETTER');

UPDATE attempts SET outcome = 'handed_back', finished_at = clock_timestamp(),
    failure_code = 'upgraded', failure_reason = 'The service was upgraded.', quiet_at = lease_until
FROM tasks WHERE attempts.id = attempt_id AND tasks.stage >= 0 AND outcome IS NULL;
UPDATE attempts SET sweep_at = clock_timestamp()
FROM unfinished WHERE job_id = unfinished.id AND stage >= 0 AND has_files;
DELETE FROM files USING unfinished WHERE job_id = unfinished.id;
DELETE FROM tasks USING unfinished WHERE job_id = unfinished.id AND stage > 0;

UPDATE tasks SET state = CASE WHEN is_stopped THEN 'stopped' ELSE 'ready' END,
    run_at = CASE WHEN NOT is_stopped THEN clock_timestamp() END,
    attempt_id = NULL, lease_until = NULL, result = NULL
FROM unfinished WHERE job_id = unfinished.id AND stage = 0 AND state IN ('running', 'done');
UPDATE jobs SET plan = NULL, playback_path = NULL, counters = '{}', replans = replans + 1,
    status = CASE WHEN is_stopped THEN status ELSE 'QUEUED' END,
    phase = CASE WHEN is_stopped THEN phase ELSE 'queued' END
FROM unfinished WHERE jobs.id = unfinished.id AND NOT EXISTS (
    SELECT FROM tasks WHERE job_id = jobs.id AND state = 'running'
);
"""

SCHEMA = """
-- A worker of the previous release reads this column when it claims. Under the new name its claims
-- fail, so it cannot write a plan in the seconds before it notices the new schema.
ALTER TABLE jobs RENAME plan TO shared;
ALTER TABLE jobs
    ADD COLUMN done_weight double precision NOT NULL DEFAULT 0,
    ADD COLUMN total_weight double precision NOT NULL DEFAULT 0;

ALTER TABLE tasks
    ADD COLUMN key text COLLATE "C" NOT NULL DEFAULT '',
    ADD COLUMN after text[] COLLATE "C" NOT NULL DEFAULT '{}',
    ADD COLUMN rank bigint NOT NULL DEFAULT 0,
    DROP CONSTRAINT tasks_weight_check,
    ADD CONSTRAINT tasks_weight_check CHECK (weight >= 0);
-- Most jobs have one task. A plan made for that average would read all the tasks of a long job.
ALTER TABLE tasks ALTER job_id SET (n_distinct = -0.05);
-- Each answers one question about a job without reading all of its tasks.
CREATE INDEX tasks_next ON tasks (job_id, rank, seq) WHERE run_at IS NOT NULL;
CREATE INDEX tasks_unfinished ON tasks (job_id, stage, key) WHERE result IS NULL;
CREATE INDEX tasks_finished ON tasks (job_id, key) WHERE result IS NOT NULL;
CREATE INDEX tasks_blocked ON tasks (job_id, stage) WHERE state = 'blocked';
CREATE INDEX tasks_held ON tasks (job_id) WHERE attempt_id IS NOT NULL;
CREATE INDEX tasks_retried ON tasks (job_id, run_at) WHERE failures > 0;

ALTER TABLE facts RENAME TO metadata;
ALTER TABLE attempts RENAME quiet_at TO writes_until;

ALTER TABLE files RENAME is_preview TO is_early;
ALTER TABLE files ADD COLUMN task_id bigint REFERENCES tasks ON DELETE CASCADE;
CREATE INDEX files_by_task ON files (task_id) WHERE task_id IS NOT NULL;

CREATE TABLE tracks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id uuid NOT NULL REFERENCES jobs ON DELETE CASCADE,
    stream text NOT NULL,
    name text NOT NULL,
    kind text NOT NULL CHECK (kind IN ('video', 'audio', 'subtitles')),
    position integer NOT NULL CHECK (position >= 0),
    description json NOT NULL,
    seconds double precision[] NOT NULL,
    step json,
    UNIQUE (job_id, stream, name)
);

CREATE TABLE segments (
    track_id bigint NOT NULL REFERENCES tracks ON DELETE CASCADE,
    number integer NOT NULL CHECK (number >= 0),
    file_id bigint NOT NULL UNIQUE REFERENCES files ON DELETE CASCADE,
    bytes bigint NOT NULL CHECK (bytes > 0),
    PRIMARY KEY (track_id, number)
);

-- A row matters for seconds, and a player asks again if it is lost. So no write waits for the disk.
CREATE UNLOGGED TABLE demands (
    viewer uuid NOT NULL,
    job_id uuid NOT NULL,
    track_id bigint NOT NULL,
    kind text NOT NULL,
    number integer NOT NULL,
    stage integer NOT NULL,
    key text COLLATE "C" NOT NULL,
    needs text[] NOT NULL,
    due_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX demands_by_viewer ON demands (viewer);
CREATE INDEX demands_by_expiry ON demands (expires_at);
"""

DROP_PLAYLISTS = """
DELETE FROM files WHERE text IS NOT NULL AND path LIKE '%.m3u8';
ALTER TABLE files DROP COLUMN text, ALTER key SET NOT NULL, ALTER bytes SET NOT NULL;
"""

NEXT_STREAMS = """
SELECT id, shared::text, result::text FROM jobs
WHERE id > $1 AND status = 'COMPLETED' AND playback_path IS NOT NULL ORDER BY id LIMIT 100
"""
ADD_TRACK = """
WITH track AS (
    INSERT INTO tracks (job_id, stream, name, kind, position, description, seconds)
    VALUES ($1, $2, $3, $4, $5, $6, $8) RETURNING id
) INSERT INTO segments
SELECT track.id, number - 1, files.id, files.bytes
FROM track, unnest($7::text[]) WITH ORDINALITY AS listed (path, number)
JOIN files ON files.job_id = $1 AND files.path = listed.path
"""


async def forwards() -> None:
    await run_script(RESTART_UNFINISHED)
    await run_script(SCHEMA)
    last = UUID(int=0)
    while jobs := await fetch(NEXT_STREAMS, last):
        for last, plan, result in jobs:
            await _index_stream(last, json.loads(plan), json.loads(result))
    await run_script(DROP_PLAYLISTS)


async def _index_stream(job_id: UUID, plan: Any, result: Any) -> None:
    rows = await fetch(
        """SELECT path, text, bytes FROM files
        WHERE job_id = $1 AND (text IS NOT NULL OR path LIKE '%/init.mp4')""",
        job_id,
    )
    files = {path: size if text is None else text for path, text, size in rows}
    output = next(each for each in result["outputs"] if each["kind"] == "hls")
    stream, rate = output["name"], Fraction(*plan["ladder"]["grid"]["rate"])
    for track, playlist, unit in _tracks(output, files[output["path"]], rate):
        text, folder = files[f"{stream}/{playlist}"], f"{stream}/{track['name']}"
        track |= {"stream": stream, "target_duration": int(_match(r"TARGETDURATION:(\d+)", text))}
        listed = re.findall(r"#EXTINF:(.*),\n(.*)", text)
        if unit is None:
            ((seconds, path),), listed = listed, []
            track |= {"seconds": float(seconds), "path": path.removeprefix("../")}
        else:
            track["init_bytes"] = files[f"{folder}/init.mp4"]
        await fetch(
            ADD_TRACK,
            *(job_id, stream, track["name"], track["kind"], track["position"], json.dumps(track)),
            [f"{folder}/{name}" for _, name in listed],
            # A playlist rounds each duration, and AVERAGE-BANDWIDTH came from the exact ones.
            [float(round(Fraction(seconds) / unit) * unit) for seconds, _ in listed],
        )


def _tracks(
    output: Any, master: str, rate: Fraction
) -> Iterator[tuple[dict[str, Any], str, Fraction | None]]:
    """Each track, its playlist, and the duration of which its segments' are multiples."""
    for position, rung in enumerate(output["renditions"]):
        name = rung["path"].split("/")[1]
        track = {"name": name, "kind": "video", "position": position, "frame_rate": float(rate)}
        track["codecs"] = _match(rf'CODECS="([^",]*).*\n{name}/', master)
        track |= {"width": rung["width"], "height": rung["height"]}
        yield track, f"{name}/index.m3u8", 1 / rate
    for position, audio in enumerate(output["audio"]):
        name = f"audio-{position + 1}"
        track = {"name": name, "kind": "audio", "position": position, "codecs": "mp4a.40.2"}
        track |= {"channels": audio["channels"], "language": audio.get("language")}
        yield track, f"{name}/index.m3u8", Fraction(1024, audio["sampleRate"])
    for position, line in enumerate(re.findall(r"(?m)^#EXT-X-MEDIA:TYPE=SUBTITLES,(.*)", master)):
        pairs = re.findall(r'([A-Z-]+)=("[^"]*"|[^,]*)', line)
        attributes = {name: value.strip('"') for name, value in pairs}
        track = {"name": attributes["URI"].removesuffix(".m3u8"), "kind": "subtitles"}
        # A second track with a blank title was named " 2", as it is again from a blank label.
        label = "" if attributes["NAME"].startswith(" ") else attributes["NAME"]
        track |= {"position": position, "label": label}
        track |= {"language": attributes.get("LANGUAGE"), "forced": attributes["FORCED"] == "YES"}
        yield track, attributes["URI"], None


def _match(pattern: str, text: str) -> str:
    return re.findall(pattern, text)[0]
