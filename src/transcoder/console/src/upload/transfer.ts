/** Carries out one intent in this tab: checks the file, uploads it and submits its job. */

import { shallowReactive } from "vue";
import { ApiError, messageOf } from "../api/client";
import type { Job } from "../api/types";
import { submit } from "./choice";
import { digestOf } from "./digest";
import { intents, update, type Intent } from "./intents";
import { sendFile, Stalled } from "./tus";

export type Transfer = ReturnType<typeof createTransfer>;

/** Each ends the transfer. */
export interface Endings {
  accepted(job: Job): void;
  /** The file is not the one whose upload was begun. */
  differs(): void;
  needsFile(problem: string): void;
}

export const EXPIRED = "The upload has expired on the service, or was removed there.";

const RETRY_DELAYS_MS = [500, 1000, 2000];
const LATER_RETRY_MS = 5000;
const SPEED_WINDOW_MS = 5000;
const SHARE_PROGRESS_MS = 1000;

/** Without a file it can only submit an upload that is whole. */
export function createTransfer(id: string, file: File | undefined, endings: Endings) {
  const status = shallowReactive({
    /** Those sent or, while it checks the file, those read. */
    bytes: 0,
    bytesPerSecond: 0,
    movedAt: 0,
    remark: "",
    problem: "",
    /** What would get it past `problem`. */
    remedy: "retry" as "retry" | "restart" | "choose",
  });
  let running = new AbortController();
  let samples: { at: number; sent: number }[] = [];
  let sharing = 0;
  let failures = 0;
  let stalls = 0;
  let isChecked = false;

  const intent = () => intents.get(id) as Intent;

  async function start() {
    const { signal } = (running = new AbortController());
    failures = 0;
    update(id, { state: "checking" }); // At once, so that it is not started twice.
    while (!signal.aborted) {
      try {
        return await attempt(signal);
      } catch (error) {
        if (signal.aborted) return;
        if (!mayPass(error)) return fail(error);
        if (error instanceof Stalled) stalls++;
        status.problem = messageOf(error);
        update(id, { state: "reconnecting" });
        const delay = RETRY_DELAYS_MS[failures++] ?? LATER_RETRY_MS;
        await new Promise((resume) => setTimeout(resume, delay));
      }
    }
  }

  async function attempt(signal: AbortSignal) {
    if (file && !isChecked) {
      if (!(await isSameFile(file, signal))) return endings.differs();
      update(id, { lastModified: file.lastModified });
      isChecked = true;
    }
    if (file && !intent().isSent) {
      samples = [];
      Object.assign(status, { bytes: intent().sent, bytesPerSecond: 0, movedAt: Date.now() });
      if (!failures) update(id, { state: "sending" });
      const onChunkStored = () => (failures = stalls = 0);
      await sendFile(file, intent(), { signal, stalls, onProgress: measure, onChunkStored });
      signal.throwIfAborted();
      failures = 0;
      update(id, { isSent: true, sent: intent().size });
    }
    if (!failures) update(id, { state: "submitting" });
    // With this key, trying again after a lost reply cannot make a second job.
    const job = await submit(intent().choice, { uploadId: intent().url?.split("/").at(-1) }, id);
    if (!signal.aborted) endings.accepted(job);
  }

  async function isSameFile(given: File, signal: AbortSignal) {
    const { digest } = intent();
    if (!digest) return true;
    const found = await digestOf(given, digest.bytes, signal, undefined, (read) => {
      status.bytes = read;
    });
    status.remark = "Resumed";
    return String(found.sums) === String(digest.sums);
  }

  function measure(sent: number) {
    const at = Date.now();
    samples = [...samples.filter((old) => at - old.at < SPEED_WINDOW_MS), { at, sent }];
    const first = samples[0] ?? { at, sent };
    const seconds = (at - first.at) / 1000;
    const bytesPerSecond = seconds > 0.3 ? Math.max(0, sent - first.sent) / seconds : 0;
    Object.assign(status, { bytes: sent, bytesPerSecond, movedAt: at });
    if (intent().state !== "sending") update(id, { state: "sending", sent });
    sharing ||= window.setTimeout(shareProgress, SHARE_PROGRESS_MS);
  }

  function shareProgress() {
    sharing = 0;
    if (!running.signal.aborted && intent().state === "sending") update(id, { sent: status.bytes });
  }

  /** For a PATCH, 409 means that the offset has moved. For a submit, that the upload is gone. */
  function mayPass(error: unknown) {
    if (!(error instanceof ApiError)) return false;
    if (error.status === 409) return !intent().isSent;
    return [0, 408, 423, 429, 500, 502, 503, 504].includes(error.status);
  }

  function fail(error: unknown) {
    if (error instanceof DOMException) return endings.needsFile(unreadable(error));
    const code = error instanceof ApiError ? error.status : 0;
    const isGone = intent().url && (code === 404 || code === 409);
    if (isGone && !file) return endings.needsFile(EXPIRED);
    status.remark = "";
    status.problem = isGone ? EXPIRED : messageOf(error);
    status.remedy = isGone ? "restart" : code === 400 && intent().isSent ? "choose" : "retry";
    update(id, { state: "failed" });
  }

  function stop() {
    running.abort();
  }

  return { file, status, start, stop };
}

function unreadable({ name }: DOMException): string {
  return name === "NotFoundError"
    ? "The file has been moved or removed."
    : "The file has changed since it was chosen, or can no longer be read.";
}
