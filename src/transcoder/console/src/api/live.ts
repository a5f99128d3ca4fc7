/** The one event stream that keeps every page up to date. */

import { createParser } from "eventsource-parser";
import { onScopeDispose, ref, watchEffect } from "vue";
import { isVisible } from "../clock";
import { ApiError, send, TimedOut } from "./client";
import { access } from "./key";
import type { Job } from "./types";

/** Jobs by id. A deleted one is null. */
export type Changes = ReadonlyMap<string, Job | null>;

const BATCH_MS = 250;
const SILENCE_MS = 40_000; // The service pings every 15 s.
const MAX_WAIT_MS = 10_000;

/** Why we are not connected, once that has lasted long enough to be worth saying. */
export const outage = ref<string>();
/** Rises with each connection. Changes may have been missed before it. */
export const connections = ref(0);

const listeners = new Set<(changes: Changes) => void>();
let pending = new Map<string, Job | null>();
let skipBackoff = () => {};

export function onChanges(listener: (changes: Changes) => void) {
  listeners.add(listener);
  onScopeDispose(() => listeners.delete(listener));
}

export function reconnectNow() {
  skipBackoff();
}

/** Replies and events can arrive out of order, so the later one may be the older. */
export function newer(known: Job | undefined, received: Job): Job {
  if (known?.id !== received.id) return received;
  const lead = Date.parse(received.updatedAt) - Date.parse(known.updatedAt);
  if (lead !== 0) return lead > 0 ? received : known;
  return received.progress < known.progress ? { ...received, progress: known.progress } : received;
}

/** A hidden tab disconnects, since a browser has only six connections to a host for all its tabs. */
export function stayConnected() {
  watchEffect((onCleanup) => {
    if (access.mustSignIn || !isVisible.value) return;
    const leaving = new AbortController();
    onCleanup(() => leaving.abort());
    void follow(leaving.signal);
  });
}

async function follow(leaving: AbortSignal) {
  for (let failures = 0; !leaving.aborted; failures++) {
    let cause = "The connection to the service is lost.";
    try {
      await listen(leaving, () => (failures = 0));
    } catch (error) {
      if (error instanceof ApiError && error.status) cause = error.message;
      if (error instanceof TimedOut) [cause, failures] = [error.message, failures || 1];
    }
    if (leaving.aborted) return;
    if (failures > 0) outage.value = cause;
    await new Promise<void>((resume) => {
      skipBackoff = resume;
      setTimeout(resume, Math.min(500 * 2 ** failures, MAX_WAIT_MS));
    });
  }
}

async function listen(signal: AbortSignal, connected: () => void) {
  const decoder = new TextDecoder();
  const parser = createParser({
    onEvent: ({ event, data }) => onJobEvent(event, JSON.parse(data)),
  });
  let isFirst = true;

  function onChunk(chunk: Uint8Array) {
    if (isFirst) {
      isFirst = false;
      connected();
      outage.value = undefined;
      connections.value++;
    }
    parser.feed(decoder.decode(chunk, { stream: true }));
  }

  await send(new Request("/api/jobs/events", { signal }), { silenceMs: SILENCE_MS, onChunk });
}

/** However many jobs change, a page is drawn only a few times a second. */
function onJobEvent(event: string | undefined, job: Job) {
  if (!pending.size) setTimeout(flush, BATCH_MS);
  pending.set(job.id, event === "deleted" ? null : job);
}

function flush() {
  const changes = pending;
  pending = new Map();
  for (const listener of listeners) listener(changes);
}
