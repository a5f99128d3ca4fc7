/** What is to become of each file, from its drop until its job exists. All tabs share these. */

import { shallowReactive, watchEffect } from "vue";
import { access, UPLOADS_PREFIX } from "../api/key";
import { currentSession, hasEnded } from "../api/session";
import type { Choice } from "./choice";
import type { Digest } from "./digest";
import { randomId } from "./tabs";

export type State =
  "waiting" | "checking" | "sending" | "reconnecting" | "paused" | "submitting" | "failed";

export interface Intent {
  /** Also the job's idempotency key. */
  id: string;
  /** The sign-in that it belongs to. */
  session: string;
  addedAt: number;
  name: string;
  size: number;
  lastModified: number;
  choice: Choice;
  /** The tab that last had the file. `state` means something only while that is open. */
  tab?: string;
  state: State;
  /** Why the file has to be given again, other than that its page was closed. */
  problem?: string;
  /** The path of the tus upload. */
  url?: string;
  /** Covers at least the bytes that the upload has. */
  digest?: Digest;
  /** For display. The service's offset decides where it resumes. */
  sent: number;
  /** The service has every byte, so the file is not needed. */
  isSent?: boolean;
  /** Once it exists. `isRecovered` if it was submitted after the file's page had closed. */
  job?: { id: string; createdAt: string; isRecovered: boolean };
}

/** The changes that make an intent start again from the first byte. */
export const NO_UPLOAD = { url: undefined, digest: undefined, sent: 0, isSent: false };

const PREFIX = `${UPLOADS_PREFIX}intent::`;
const JOBS_KEPT_MS = 24 * 3600 * 1000;

export const intents = shallowReactive(new Map<string, Intent>());

let lastAddedAt = 0;

export function addIntent({ name, size, lastModified }: File, choice: Choice): Intent {
  const addedAt = (lastAddedAt = Math.max(Date.now(), lastAddedAt + 1)); // Orders one drop's files.
  const start = { id: randomId(), session: currentSession(), state: "waiting", sent: 0 } as const;
  return save({ ...start, addedAt, name, size, lastModified, choice });
}

export function update(id: string, changes: Partial<Intent>) {
  const intent = intents.get(id);
  if (intent) save({ ...intent, ...changes });
}

export function forget(id: string) {
  intents.delete(id);
  localStorage.removeItem(PREFIX + id);
}

function save(intent: Intent): Intent {
  intents.set(intent.id, intent);
  if (!hasEnded()) localStorage.setItem(PREFIX + intent.id, JSON.stringify(intent));
  return intent;
}

function load(key: string) {
  const id = key.slice(PREFIX.length);
  const intent: Intent | null = JSON.parse(localStorage.getItem(key) ?? "null");
  if (!intent) return void intents.delete(id);
  const isOld = intent.job && Date.now() - Date.parse(intent.job.createdAt) > JOBS_KEPT_MS;
  // Another tab may store one in the moment before it hears that its session has ended.
  if (isOld || intent.session !== currentSession()) forget(id);
  else intents.set(id, intent);
}

// Not before signing in, which removes another key's.
watchEffect((onCleanup) => {
  if (access.mustSignIn) return;
  const onStorage = ({ key }: { key: string | null }) => {
    if (key?.startsWith(PREFIX) && !hasEnded()) load(key);
  };
  const loadAll = () => {
    const known = [...intents.keys()].map((id) => PREFIX + id);
    for (const key of new Set([...Object.keys(localStorage), ...known])) onStorage({ key });
  };
  const signedOut = new AbortController();
  addEventListener("storage", onStorage, signedOut);
  // A page that returns from the back/forward cache has missed the `storage` events.
  addEventListener("pageshow", loadAll, signedOut);
  onCleanup(() => signedOut.abort());
  queueMicrotask(loadAll); // So that this effect does not depend on `intents`.
});
