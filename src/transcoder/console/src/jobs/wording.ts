/** What a job's fields mean, in words. */

import { resultOf } from "../api/results";
import type { Job, Status } from "../api/types";
import { capitalised, count, dotted, roughly, secondsBetween, timecode } from "../format";
import type { Tone } from "../parts/tone";

export const STATUSES: Record<Status, { name: string; tone: Tone }> = {
  QUEUED: { name: "Queued", tone: "plain" },
  PROCESSING: { name: "Running", tone: "accent" },
  COMPLETED: { name: "Completed", tone: "good" },
  FAILED: { name: "Failed", tone: "bad" },
  DEAD_LETTER: { name: "Dead letter", tone: "warn" },
  CANCELLED: { name: "Cancelled", tone: "plain" },
};

export function isFinal(job: Job): boolean {
  return job.status !== "QUEUED" && job.status !== "PROCESSING";
}

export function nameOf(job: Job): string {
  return job.filename || job.externalId || `${job.jobType} ${job.id.slice(0, 8)}`;
}

export function summaryOf(job: Job): string {
  const { preset } = job.payload;
  const seconds = resultOf(job).source?.durationSeconds;
  return dotted(
    job.parentId ? "addition" : typeof preset === "string" ? preset : job.jobType,
    typeof seconds === "number" && timecode(seconds),
    job.totalPages && count(job.totalPages, "page"),
    job.priority !== "normal" && `${job.priority} priority`,
  );
}

/** One line on what an unfinished job is doing, or why it is not. */
export function activityOf(job: Job, now: number): string {
  if (job.waitingFor === "retry" && job.nextRetryAt) {
    const wait = roughly(secondsBetween(new Date(now).toISOString(), job.nextRetryAt));
    return `Retry ${job.retryCount} of ${job.maxRetries} in ${wait}`;
  }
  if (job.waitingReason) return job.waitingReason;
  return dotted(
    capitalised(job.phase),
    job.totalPages && `page ${job.currentPage ?? 0} of ${job.totalPages}`,
    job.etaSeconds !== null && `${roughly(job.etaSeconds)} left`,
  );
}
