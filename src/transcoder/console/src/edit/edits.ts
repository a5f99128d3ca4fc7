/** Turns what was marked and chosen on a finished job into the payload of a new one. */

import { resultOf } from "../api/results";
import type { Job } from "../api/types";
import { secondsIn } from "../parts/forms";

/** As typed: times on the finished job's output. */
export interface Marks {
  start: string;
  end: string;
}

export interface Look {
  /** Empty to leave each output its shape. */
  aspect: string;
  fit: "cover" | "contain";
  position: string;
  width: number;
  opacity: number;
}

interface Clip {
  input?: unknown;
  start?: number;
  end?: number;
  seconds?: number;
}

type Range = { from: number; to: number };
type Chapter = { start: number; title?: string };
export type OutputRequest = Record<string, unknown>;

export interface Edits {
  ranges: Marks[];
  look: Look;
  /** In place of the job's own outputs or preset. */
  outputs?: OutputRequest[];
  /** How many clips the job's preset put before its own. */
  introClips: number;
  hasLogo: boolean;
  /** The length of the finished job's output. */
  seconds: number;
}

/** Of the output's width. It is sent, so that the preview and the job agree. */
export const MARGIN = 0.03;

const SHORTEST = 0.002; // Marks are rounded to a millisecond.
const FRAMED = ["video", "hls", "poster", "preview"];
const rounded = (seconds: number) => Math.round(1e6 * seconds) / 1e6;

/** A preset's empty clip stands for the job's own. */
export function introClipsOf(preset?: { clips?: unknown }): number {
  const clips = (preset?.clips ?? [{}]) as Clip[];
  return clips.findIndex((clip) => !Object.values(clip).some(Boolean));
}

/** The job's own clips, each with its start in its input and its place on the output. */
function timelineOf(job: Job, { introClips }: Edits) {
  const requested = (job.payload.clips ?? [{}]) as Clip[];
  const own = resultOf(job).clips?.slice(introClips, introClips + requested.length);
  const placed = own?.map((clip, at) => ({ ...clip, clip: requested[at] ?? {} }));
  const trim = (job.payload.trim ?? {}) as Clip;
  return placed ?? [{ start: trim.start ?? 0, end: trim.end ?? Infinity, at: 0, clip: {} as Clip }];
}

/** A range that has no out point ends at Infinity. */
function rangeOf(marks: Marks, number: number, seconds: number): Range {
  const [from = 0, to = Infinity] = [secondsIn(marks.start), secondsIn(marks.end)];
  if (to <= from) throw new Error(`Range ${number} must end after it starts.`);
  if (from >= seconds) throw new Error(`Range ${number} starts after the end of the video.`);
  return { from, to: to < seconds - SHORTEST ? to : Infinity };
}

/** The new job encodes from the inputs, so a range of the output becomes the clips under it. */
function clipsUnder(job: Job, edits: Edits, { from, to }: Range): Clip[] {
  return timelineOf(job, edits).flatMap(({ start, end, at, clip }) => {
    const first = rounded(start + Math.max(0, from - at));
    const last = rounded(Math.min(end, start + to - at));
    if (last - first < SHORTEST) return [];
    if (clip.seconds) return { ...clip, seconds: rounded(last - first) }; // A still image.
    return { ...clip, start: first, end: Number.isFinite(last) ? last : undefined };
  });
}

/** Listed chapters have times on the output, so they move with the ranges that are kept. */
function moved(chapters: Chapter[], { seconds }: Edits, ranges: Range[]): Chapter[] {
  const sorted = chapters.toSorted((a, b) => a.start - b.start);
  const kept: Chapter[] = [];
  let at = 0;
  for (const { from, to } of ranges) {
    const end = Math.min(to, seconds);
    const begun = sorted.findLast(({ start }) => start <= from);
    const inside = sorted.filter(({ start }) => from < start && start < end);
    if (begun && begun.title !== kept.at(-1)?.title) kept.push({ ...begun, start: rounded(at) });
    kept.push(...inside.map((each) => ({ ...each, start: rounded(at + each.start - from) })));
    at += end - from;
  }
  return kept;
}

/** Other times on the old output, such as a poster's, are left to their defaults. */
function afterCut(output: OutputRequest, edits: Edits, ranges: Range[]): OutputRequest[] {
  if (output.timing === "output") return [];
  const chapters = output.chapters ? moved(output.chapters as Chapter[], edits, ranges) : undefined;
  return chapters?.length === 0 ? [] : [{ ...output, at: undefined, start: undefined, chapters }];
}

export function payloadOf(job: Job, edits: Edits) {
  const { aspect, fit, position, width, opacity } = edits.look;
  const ranges = edits.ranges.map((marks, at) => rangeOf(marks, at + 1, edits.seconds));
  const isCut = ranges.length > 1 || ranges.some(({ from, to }) => from > 0 || to < Infinity);
  const edited = (outputs: unknown) =>
    (outputs as OutputRequest[] | undefined)
      ?.map((output) =>
        aspect && FRAMED.includes(String(output.kind)) ? { ...output, aspect, fit } : output,
      )
      .flatMap((output) => (isCut ? afterCut(output, edits, ranges) : output));
  const watermark = { input: { part: "logo" }, position, width, opacity, margin: MARGIN };
  return {
    ...job.payload,
    input: { jobId: job.id },
    ...(edits.outputs && { preset: undefined }),
    outputs: edited(edits.outputs ?? job.payload.outputs),
    extraOutputs: edited(job.payload.extraOutputs),
    ...(aspect && { aspect, fit }),
    ...(isCut && {
      trim: undefined,
      clips: ranges.flatMap((range) => clipsUnder(job, edits, range)),
    }),
    ...(edits.hasLogo && { watermark }),
  };
}
