/** A job's `result` belongs to its job type, so the schema leaves it open. This is what we read. */

import { capitalised } from "../format";
import type { Job } from "./types";

export interface VideoTrack {
  codec: string;
  width: number;
  height: number;
  frameRate: number;
  encoder?: string;
  hdr?: string | null;
}

export interface AudioTrack {
  codec: string;
  channels: number;
  sampleRate: number;
  language?: string | null;
}

export interface Output {
  kind: string;
  name: string;
  path: string;
  bytes: number;
  checks?: string[];
  totalBytes: number;
  width?: number;
  height?: number;
  video?: VideoTrack;
  audio?: AudioTrack | AudioTrack[];
  renditions?: (VideoTrack & { averageBandwidth: number })[];
  thumbnails?: number;
  cues?: number;
  language?: string;
  title?: string;
  label?: string;
}

export interface Source {
  container?: string;
  format?: string;
  bytes?: number;
  durationSeconds?: number;
  video?: (VideoTrack & { pixelFormat: string; variableFrameRate: boolean }) | null;
  audio?: AudioTrack | null;
}

export interface Result {
  outputs: Output[];
  source?: Source;
  clips?: { start: number; end: number; at: number }[];
  languages?: unknown;
  languagesDetected?: boolean;
  corrections?: unknown[];
  warnings?: unknown[];
}

export function resultOf(job: Job): Result {
  return (job.result as Result | null) ?? { outputs: [] };
}

/** In the order of `kinds`. */
export function outputsOf(job: Job, ...kinds: string[]): Output[] {
  const { outputs } = resultOf(job);
  return kinds.flatMap((kind) => outputs.filter((output) => output.kind === kind));
}

export function outputOf(job: Job, ...kinds: string[]): Output | undefined {
  return outputsOf(job, ...kinds)[0];
}

/** A playlist or a storyboard is of no use without the files that it names. */
export function needsZip({ kind }: Output): boolean {
  return kind === "hls" || kind === "sprites";
}

export const labelOf = ({ label, title, language, kind }: Output) =>
  label ?? title ?? language ?? capitalised(kind);

/** Of a warning or a correction. A plug-in's may be a plain string. */
export const textOf = (remark: unknown) =>
  String((remark as { message?: string })?.message ?? remark);
