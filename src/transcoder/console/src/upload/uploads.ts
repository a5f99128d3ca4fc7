/** The uploads of this tab. They go on whichever page is shown. */

import { defaultOptions, type PreviousUpload } from "tus-js-client";
import { computed, shallowRef, watchEffect } from "vue";
import { send } from "../api/client";
import { pathOf } from "../api/files";
import { access } from "../api/key";
import type { Job } from "../api/types";
import { toast } from "../parts/toasts";
import { choiceFor } from "./choice";
import { createTransfer, type Transfer } from "./transfer";

const AT_ONCE = 2; // Leaves the browser connections for the event stream and the player.
const KEPT_MS = 24 * 3600 * 1000; // How long the service keeps an unfinished upload, by default.

export const unfinished = shallowRef<Transfer[]>([]);
/** Uploads that an earlier page began. The browser lets us read a file only if it is given again. */
export const interrupted = shallowRef<PreviousUpload[]>([]);
/** `isAlone` if nothing else was being uploaded with it. */
export const lastAccepted = shallowRef<{ job: Job; isAlone: boolean }>();

const inState = (...states: string[]) =>
  unfinished.value.filter((transfer) => states.includes(transfer.status.state));
const busy = computed(() => inState("sending", "reconnecting", "submitting"));
let batch = 0;

export function addFiles(files: File[]) {
  if (!unfinished.value.length) batch = 0;
  for (const file of files) {
    const duplicate = unfinished.value.find((transfer) => isSameFile(transfer.file, file));
    if (duplicate) {
      if (!busy.value.includes(duplicate)) duplicate.status.state = "waiting";
    } else if (file.size === 0) {
      toast(`${file.name} is empty.`, true);
    } else {
      add(file);
    }
  }
}

function add(file: File) {
  batch++;
  const transfer = createTransfer(file, choiceFor(file.name), (job) => {
    remove(transfer);
    lastAccepted.value = { job, isAlone: batch === 1 };
  });
  unfinished.value = [...unfinished.value, transfer];
  interrupted.value = interrupted.value.filter(
    (earlier) => earlier.metadata.filename !== file.name || earlier.size !== file.size,
  );
}

export function remove(transfer: Transfer) {
  unfinished.value = unfinished.value.filter((other) => other !== transfer);
}

function forget(earlier: PreviousUpload) {
  interrupted.value = interrupted.value.filter((other) => other !== earlier);
  void defaultOptions.urlStorage.removeUpload(earlier.urlStorageKey);
}

export function discard(earlier: PreviousUpload) {
  forget(earlier);
  const options = { method: "DELETE", headers: { "Tus-Resumable": "1.0.0" } };
  if (earlier.uploadUrl) send(new Request(pathOf(earlier.uploadUrl), options)).catch(() => {});
}

function isSameFile(one: File, other: File) {
  return (["name", "size", "lastModified"] as const).every((key) => one[key] === other[key]);
}

watchEffect(() => {
  const [next] = inState("waiting");
  if (next && busy.value.length < AT_ONCE) queueMicrotask(() => startIfWaiting(next));
});

function startIfWaiting(transfer: Transfer) {
  if (transfer.status.state === "waiting") void transfer.start();
}

addEventListener("beforeunload", (event) => {
  if (busy.value.length && !access.isLeaving) event.preventDefault();
});

// Not before signing in, which removes another key's.
watchEffect(async () => {
  if (access.mustSignIn) return;
  const found = await defaultOptions.urlStorage.findAllUploads();
  interrupted.value = found;
  found
    .filter((earlier) => Date.now() - Date.parse(earlier.creationTime) > KEPT_MS)
    .forEach(forget);
});
