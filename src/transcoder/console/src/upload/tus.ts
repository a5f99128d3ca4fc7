/** One try at sending a file. What to do about a failure is for `transfer.ts` to decide. */

/// <reference lib="es2024.promise" />

import { defaultOptions, DetailedError, Upload, type HttpStack } from "tus-js-client";
import { ApiError, refusal, send } from "../api/client";
import { pathOf } from "../api/files";
import { askForKey, authorization } from "../api/key";
import { digestOf } from "./digest";
import { update, type Intent } from "./intents";

// A proxy may hold a request until it is whole, and then a cut loses all of that request.
const CHUNK_BYTES = 32 * 1024 * 1024;
const SILENCE_MS = 20_000;
const HEADERS = { "Tus-Resumable": "1.0.0" };

// An upload's Location may call the service by another name than this page may connect to.
const sameOrigin: HttpStack = {
  createRequest: (method, url) => defaultOptions.httpStack.createRequest(method, pathOf(url)),
  getName: () => "same origin",
};

/** A request with bytes of the file went silent. */
export class Stalled extends ApiError {}

interface Options {
  signal: AbortSignal;
  /** How many tries in a row have stalled. */
  stalls: number;
  onProgress: (sent: number) => void;
  onChunkStored: () => void;
}

/** Throws `ApiError`, or a `DOMException` if the file cannot be read. */
export async function sendFile(file: File, intent: Intent, options: Options): Promise<void> {
  const ended = new AbortController();
  const signal = AbortSignal.any([options.signal, ended.signal]);
  const { promise: done, resolve, reject } = Promise.withResolvers<unknown>();
  let watchdog = 0;
  let digested = Promise.resolve(intent.digest);

  /**
   * A slow line takes the bytes in bursts, as its buffers empty, and a slow service answers late.
   * Both look like a stall, so each stall doubles the wait of a request that has bytes.
   */
  function expectProgress(hasBytes: boolean) {
    const ms = SILENCE_MS * (hasBytes ? 2 ** Math.min(options.stalls, 4) : 1);
    const Cause = hasBytes ? Stalled : ApiError;
    clearTimeout(watchdog);
    watchdog = window.setTimeout(() => reject(new Cause("The connection has stalled.")), ms);
  }

  function digestUpTo(end: number) {
    digested = digested.then((from) => digestOf(file, Math.min(end, intent.size), signal, from));
    digested.catch(reject);
    return digested;
  }

  /** No byte is sent before the stored digest covers it. The next chunk is read meanwhile. */
  async function slice(start: number, end: number) {
    clearTimeout(watchdog); // A slow disk is no stall.
    const covered = Math.ceil(end / CHUNK_BYTES) * CHUNK_BYTES;
    const digest = await digestUpTo(covered);
    signal.throwIfAborted();
    update(intent.id, { digest });
    void digestUpTo(covered + CHUNK_BYTES);
    return { value: file.slice(start, end), done: end >= intent.size };
  }

  const upload: Upload = new Upload(file, {
    // Given an endpoint too, the library would begin another upload after any failed HEAD.
    ...(intent.url ? { uploadUrl: intent.url } : { endpoint: "/api/uploads" }),
    httpStack: sameOrigin,
    fileReader: { openFile: async () => ({ size: intent.size, slice, close() {} }) },
    chunkSize: CHUNK_BYTES,
    retryDelays: null,
    storeFingerprintForResuming: false,
    metadata: { filename: file.name },
    onBeforeRequest(request) {
      signal.throwIfAborted();
      for (const header of Object.entries(authorization())) request.setHeader(...header);
      expectProgress(request.getMethod() === "PATCH");
    },
    onUploadUrlAvailable: () => update(intent.id, { url: pathOf(upload.url ?? "") }),
    onProgress(sent) {
      expectProgress(true);
      options.onProgress(sent);
    },
    onChunkComplete: options.onChunkStored,
    onError: (error) => causeOf(error, file).then(reject, reject),
    onSuccess: resolve,
  });

  signal.addEventListener("abort", () => reject(signal.reason));
  upload.start();
  try {
    await done;
  } finally {
    clearTimeout(watchdog);
    ended.abort();
    void upload.abort();
  }
}

async function causeOf(error: Error, file: File): Promise<ApiError> {
  const reply = error instanceof DetailedError ? error.originalResponse : null;
  if (!reply?.getStatus()) {
    await file.slice(0, 1).arrayBuffer(); // A request whose file is gone fails like a lost line.
    return new ApiError("Connection lost.");
  }
  if (reply.getStatus() === 401) askForKey();
  return refusal(reply.getStatus(), reply.getBody());
}

export async function storedBytes(url: string): Promise<number> {
  const reply = await send(new Request(url, { method: "HEAD", headers: HEADERS }));
  return Number(reply.headers.get("Upload-Offset"));
}

/** The service removes an abandoned upload anyway, so a failure here does no harm. */
export function terminate({ url }: Intent) {
  if (url) send(new Request(url, { method: "DELETE", headers: HEADERS })).catch(() => {});
}
