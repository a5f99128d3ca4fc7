/** `_player.json`: what there is to play under a folder, or why there is nothing. */

import type { Listing } from "../api/types";

export const JOB_STOPPED = "job_stopped";

const REASONS: Record<string, string> = {
  link_revoked: "This link has been revoked.",
  link_expired: "This link has expired.",
  invalid_link: "This link is not valid. Check that all of it was copied.",
  not_in_link: "This link does not include the video.",
  job_not_found: "This video has been deleted.",
  file_not_found: "This video has been removed.",
  results_removed: "This video was removed when its retention ended.",
  job_not_completed: "This video is not ready to play.",
  [JOB_STOPPED]: "This video is not available: its encoding failed or was cancelled.",
};

export class Refusal extends Error {
  /** Status 0 means that no reply came. */
  constructor(
    readonly status = 0,
    readonly code = "",
  ) {
    super(REASONS[code] ?? `The service, or a proxy in front of it, answered ${status}.`);
  }
}

export const isTemporary = (status: number) => [0, 408, 429].includes(status) || status >= 500;

const TIMEOUT_MS = 20_000;

async function request(address: string, options: RequestInit = {}): Promise<Response> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const reply = await fetch(address, { cache: "no-store", signal, ...options });
  if (reply.ok || reply.type === "opaqueredirect") return reply;
  const body = await reply.json().catch(() => ({})); // A proxy's errors are not JSON.
  throw new Refusal(reply.status, body.code);
}

export async function readListing(folder: string): Promise<Listing> {
  try {
    return (await (await request(`${folder}_player.json`)).json()).data;
  } catch (error) {
    // A job that is still running has a listing, so this one has ended.
    const hasEnded = error instanceof Refusal && error.code === "job_not_completed";
    throw hasEnded ? new Refusal(error.status, JOB_STOPPED) : error;
  }
}

/** A video element reports a refused file and an unknown codec alike, so this asks for the file. */
export async function requireFile(address: string) {
  const reply = await request(address, { headers: { Range: "bytes=0-0" }, redirect: "manual" });
  await reply.body?.cancel();
}
