/** Lays a job's attempts out: a row of lanes for each worker, on one axis from 0 to 1. */

import type { Attempt } from "../api/types";

export interface Bar {
  attempt: Attempt;
  seconds: number;
  /** Counts from 1 for each task. */
  try: number;
  lane: number;
  left: number;
  width: number;
}

export interface Timeline {
  bars: Bar[];
  workers: { id: string; lanes: number; bars: Bar[] }[];
  /** Long idle gaps, which are drawn compressed: a retry may come days later. */
  pauses: { seconds: number; left: number; width: number }[];
  seconds: number;
}

const PAUSE_SHARE = 0.08;

export function layOut(attempts: Attempt[], now: number): Timeline {
  const spans = attempts.map((attempt) => {
    const start = Date.parse(attempt.startedAt);
    const end = attempt.finishedAt ? Date.parse(attempt.finishedAt) : now;
    return { attempt, start, end: Math.max(start + 1, end), idleBefore: 0 };
  });
  const origin = spans[0]?.start ?? now;
  let reached = origin;
  for (const span of spans) {
    span.idleBefore = Math.max(0, span.start - reached);
    reached = Math.max(reached, span.end);
  }
  const busy = spans.reduce((sum, span) => sum - span.idleBefore, reached - origin);
  const longestPause = busy * PAUSE_SHARE;
  const cutFrom = (idle: number) => Math.max(0, idle - longestPause);
  const length = spans.reduce((sum, span) => sum - cutFrom(span.idleBefore), reached - origin);

  const tries = new Map<string, number>();
  const laneEnds = new Map<string, number[]>();
  const pauses: Timeline["pauses"] = [];
  let cut = 0;
  const bars = spans.map(({ attempt, start, end, idleBefore }) => {
    cut += cutFrom(idleBefore);
    const left = (start - origin - cut) / length;
    if (cutFrom(idleBefore)) {
      const width = longestPause / length;
      pauses.push({ seconds: idleBefore / 1000, left: left - width, width });
    }
    const task = Object.values(attempt.task).join();
    const nth = (tries.get(task) ?? 0) + 1;
    tries.set(task, nth);
    const ends = laneEnds.get(attempt.workerId) ?? [];
    const lane = [...ends, start].findIndex((free) => free <= start);
    ends[lane] = attempt.finishedAt ? end - 1 : Infinity;
    laneEnds.set(attempt.workerId, ends);
    const width = (end - start) / length;
    return { attempt, seconds: (end - start) / 1000, try: nth, lane, left, width };
  });

  const workers = [...laneEnds].map(([id, ends]) => ({
    id,
    lanes: ends.length,
    bars: bars.filter((bar) => bar.attempt.workerId === id),
  }));
  return { bars, workers, pauses, seconds: (reached - origin) / 1000 };
}
