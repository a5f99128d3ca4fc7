/** Reading a job's `result`. */

import { capitalised } from "../format";
import type { Job } from "./types";

export type Result = NonNullable<Job["result"]>;
export type Output = Result["outputs"][number];
export type VideoTrack = Pick<
  NonNullable<Output["video"]>,
  "codec" | "width" | "height" | "frameRate" | "hdr"
> & { encoder?: string };
export type AudioTrack = Omit<Extract<Output["audio"], unknown[]>[number], "encoder">;

export function resultOf(job: Job): Result {
  return job.result ?? { outputs: [] };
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
