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

const UNREACHABLE = "The service cannot be reached. Check that it is running.";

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

/** Like `fetch`, but with the key, and it throws `ApiError` for anything but success. */
export async function send(request: Request, key?: string): Promise<Response> {
  for (const header of Object.entries(authorization(key))) request.headers.set(...header);
  const reply = await fetch(request).catch(() => {
    throw new ApiError(UNREACHABLE);
  });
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
  return (await (await send(new Request(path, { method: "POST", ...content }))).json()).data;
}

export function ofJob(id: string) {
  return { params: { path: { id } } };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
