/** Uploads one file, and then submits its job. */

import { defaultOptions, DetailedError, Upload, type HttpStack } from "tus-js-client";
import { shallowReactive } from "vue";
import { api, messageOf, refusal, unwrap } from "../api/client";
import { pathOf } from "../api/files";
import { askForKey, authorization } from "../api/key";
import type { Job } from "../api/types";
import { payloadOf, type Choice } from "./choice";

export type State = "waiting" | "sending" | "reconnecting" | "paused" | "submitting" | "failed";
type Input = { uploadId?: string } | { url: string };
export type Transfer = ReturnType<typeof createTransfer>;

// A proxy may hold a request until it is whole, and then a cut loses all of that request.
const CHUNK_BYTES = 32 * 1024 * 1024;
const RETRY_DELAYS_MS = [500, 1000, 2000, ...Array<number>(60).fill(5000)];
const WORTH_RETRYING = [0, 408, 409, 423, 429, 500, 502, 503, 504];
const SPEED_WINDOW_MS = 5000;

// An upload's Location may call the service by another name than this page may connect to.
const sameOrigin: HttpStack = {
  createRequest: (method, url) => defaultOptions.httpStack.createRequest(method, pathOf(url)),
  getName: () => "same origin",
};

export function submit(choice: Choice, input: Input, idempotencyKey?: string): Promise<Job> {
  // The schema names the built-in job types, and a service may have more.
  const jobType = choice.jobType as "transcode";
  const body = { jobType, payload: { input, ...payloadOf(choice) } };
  return unwrap(api.POST("/api/jobs", { body, headers: { "Idempotency-Key": idempotencyKey } }));
}

export function createTransfer(file: File, choice: Choice, accepted: (job: Job) => void) {
  const status = shallowReactive({
    state: "waiting" as State,
    sent: 0,
    bytesPerSecond: 0,
    isResumed: false,
    problem: "",
  });
  let samples: { at: number; sent: number }[] = [];
  let isSent = false;

  const upload = new Upload(file, {
    endpoint: "/api/uploads",
    httpStack: sameOrigin,
    chunkSize: CHUNK_BYTES,
    retryDelays: RETRY_DELAYS_MS,
    metadata: { filename: file.name },
    removeFingerprintOnSuccess: true,
    onBeforeRequest(request) {
      for (const header of Object.entries(authorization())) request.setHeader(...header);
    },
    onProgress: measure,
    onShouldRetry(error) {
      status.state = "reconnecting";
      return WORTH_RETRYING.includes(error.originalResponse?.getStatus() ?? 0);
    },
    onError: (error) => fail(explain(error)),
    onSuccess: () => void finish(),
  });

  function measure(sent: number) {
    if (status.state === "paused") return;
    const at = performance.now();
    samples = [...samples.filter((old) => at - old.at < SPEED_WINDOW_MS), { at, sent }];
    const first = samples[0] ?? { at, sent };
    const seconds = (at - first.at) / 1000;
    const bytesPerSecond = seconds > 0.3 ? Math.max(0, sent - first.sent) / seconds : 0;
    Object.assign(status, { state: "sending", sent, bytesPerSecond });
  }

  function fail(problem: string) {
    Object.assign(status, { state: "failed", problem });
  }

  async function start() {
    if (isSent) return finish();
    Object.assign(status, { state: "sending", bytesPerSecond: 0 });
    samples = [];
    const [earlier] = upload.url ? [] : await upload.findPreviousUploads();
    if (earlier) upload.resumeFromPreviousUpload(earlier);
    status.isResumed ||= Boolean(earlier);
    if (status.state === "sending") upload.start();
  }

  async function finish() {
    isSent = true;
    status.state = "submitting";
    const uploadId = upload.url?.split("/").at(-1);
    try {
      // With this key, trying again after a lost reply cannot make a second job.
      accepted(await submit(choice, { uploadId }, uploadId));
    } catch (error) {
      fail(messageOf(error));
    }
  }

  function pause() {
    status.state = "paused";
    void upload.abort();
  }

  /** The service removes an abandoned upload anyway, so a failure here does no harm. */
  function discard() {
    status.state = "paused";
    upload.abort(true).catch(() => {});
  }

  return { id: Symbol(), file, status, start, pause, discard };
}

function explain(error: Error): string {
  const reply = error instanceof DetailedError ? error.originalResponse : null;
  if (!reply?.getStatus()) return "The file could not be read, or the service not reached.";
  if (reply.getStatus() === 401) askForKey();
  return refusal(reply.getStatus(), reply.getBody()).message;
}
