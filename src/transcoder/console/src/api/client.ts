import createClient from "openapi-fetch";
import { askForKey, authorization } from "./key";
import type { paths } from "./schema";
import type { Job } from "./types";

export class ApiError extends Error {
  /** Status 0 means that no reply came. */
  constructor(
    message: string,
    readonly status = 0,
  ) {
    super(message);
  }
}

export class TimedOut extends ApiError {}

const UNREACHABLE = "The service cannot be reached. Check that it is running.";
const SILENT = "The service does not answer.";
const READ_MS = 15_000;
const CHANGE_MS = 60_000; // A bulk action works for 20 s before it answers.
const SLOWEST_BYTES_PER_MS = 10;

/** The service's errors have a message in `data`. A proxy's do not. */
export function refusal(status: number, body: string): ApiError {
  try {
    const cause: unknown = JSON.parse(body).data;
    if (typeof cause === "string") return new ApiError(cause, status);
  } catch {
    // Not JSON.
  }
  return new ApiError(`The service, or a proxy in front of it, answered ${status}.`, status);
}

interface Options {
  key?: string;
  /** How long it may go without a byte of the reply. */
  silenceMs?: number;
  /** Gets a successful reply's body as it arrives, in place of the returned reply. */
  onChunk?: (chunk: Uint8Array) => void;
}

/** Like `fetch`, but it reads the whole reply, and throws `ApiError` if that stops coming. */
export async function fetchWhole(request: Request, options: Options = {}): Promise<Response> {
  const isRead = request.method === "GET";
  const silence = new AbortController();
  const signal = AbortSignal.any([request.signal, silence.signal]);
  const chunks: BlobPart[] = [];
  let timer = 0;

  function watched<T>(step: Promise<T>): Promise<T> {
    clearTimeout(timer);
    const ms = options.silenceMs ?? (isRead ? READ_MS : CHANGE_MS);
    timer = window.setTimeout(() => silence.abort(), ms);
    return step;
  }

  try {
    const reply = await watched(fetch(request, { signal }));
    const take = (reply.ok && options.onChunk) || chunks.push.bind(chunks);
    const reader = reply.body?.getReader();
    for (let chunk; reader && (chunk = (await watched(reader.read())).value);) take(chunk);
    return new Response(chunks.length ? new Blob(chunks) : null, reply);
  } catch {
    if (!silence.signal.aborted) throw new ApiError(UNREACHABLE);
    throw new TimedOut(isRead ? SILENT : `${SILENT} It may still do what you asked.`);
  } finally {
    clearTimeout(timer);
  }
}

/** Like `fetchWhole`, but with the key, and it throws `ApiError` for anything but success. */
export async function send(request: Request, options: Options = {}): Promise<Response> {
  for (const header of Object.entries(authorization(options.key))) request.headers.set(...header);
  const reply = await fetchWhole(request, options);
  if (reply.ok) return reply;
  if (reply.status === 401) askForKey();
  throw refusal(reply.status, await reply.text());
}

export const api = createClient<paths>({ fetch: (request) => send(request) });

export async function unwrap<T>(call: Promise<{ data?: { data: T } }>): Promise<T> {
  const { data: envelope } = await call;
  if (!envelope) throw new ApiError("The service sent an empty reply.");
  return envelope.data;
}

/** Submits a job: as a form if it has files, which its payload names as `part`. */
export async function postJob(
  path: string,
  payload: object,
  files: Record<string, File | undefined>,
): Promise<Job> {
  const form = new FormData();
  form.set("payload", JSON.stringify(payload));
  for (const [part, file] of Object.entries(files)) if (file) form.set(part, file);
  const json = {
    body: JSON.stringify({ payload }),
    headers: { "Content-Type": "application/json" },
  };
  const content = Object.values(files).some(Boolean) ? { body: form } : json;
  // `fetch` reports no progress while it sends, so the files get time by their size.
  const size = Object.values(files).reduce((sum, file) => sum + (file?.size ?? 0), 0);
  const silenceMs = CHANGE_MS + size / SLOWEST_BYTES_PER_MS;
  const reply = await send(new Request(path, { method: "POST", ...content }), { silenceMs });
  return (await reply.json()).data;
}

export function ofJob(id: string) {
  return { params: { path: { id } } };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
