/** Matches files to intents, and runs this tab's transfers. They go on whichever page is shown. */

import { computed, shallowReactive, shallowRef, watch } from "vue";
import { ApiError } from "../api/client";
import { access } from "../api/key";
import type { Job } from "../api/types";
import { toast } from "../parts/toasts";
import { choiceFor, type Choice } from "./choice";
import { addIntent, forget, intents, NO_UPLOAD, update, type Intent, type State } from "./intents";
import { announceTab, isOtherOpenTab, thisTab } from "./tabs";
import { createTransfer, EXPIRED, type Transfer } from "./transfer";
import { storedBytes, terminate } from "./tus";

const AT_ONCE = 2; // Leaves the browser connections for the event stream and the player.
const BUSY: State[] = ["checking", "sending", "reconnecting", "submitting"];
const ASK_AGAIN_MS = 5000;

export const transfers = shallowReactive(new Map<string, Transfer>());
/** `isAlone` if nothing else was being uploaded with it. */
export const lastAccepted = shallowRef<{ job: Job; isAlone: boolean }>();
/** In the order of their drops, whichever tab has them. */
export const unfinished = computed(() =>
  [...intents.values()].filter(({ job }) => !job).toSorted((a, b) => a.addedAt - b.addedAt),
);

export const isElsewhere = ({ tab }: Intent) => isOtherOpenTab(tab);
/** No tab has its file. The browser lets a page read one only if it is given again. */
export const isInterrupted = (intent: Intent) => !transfers.has(intent.id) && !isElsewhere(intent);

const inState = (...states: State[]) =>
  unfinished.value.filter(({ id, state }) => transfers.has(id) && states.includes(state));
const isStopped = (intent: Intent) =>
  isInterrupted(intent) || inState("paused", "failed").includes(intent);
const looksLike = (intent: Intent, file: File) =>
  intent.name === file.name && intent.size === file.size;
const hasDateOf = (intent: Intent, file: File) => intent.lastModified === file.lastModified;

let batch = 0;

/** `chosen` is the row whose button asked for the file. */
export async function addFiles(files: File[], chosen?: string) {
  await announceTab();
  const stopped = files.flatMap(stoppedLike);
  const joinsOthers = [...transfers.keys()].some((id) => !stopped.includes(id));
  batch = files.length + (joinsOthers ? batch : 0);
  const isSecondTry = stopped.length > 0;
  const row = intents.get(chosen ?? "");
  for (const file of files) {
    if (file.size === 0) toast(`${file.name} is empty.`, true);
    else if (row && files.length === 1 && isInterrupted(row)) giveTo(row, file);
    else if (!isRepeat(file, isSecondTry)) place(file, choiceFor(file.name), stoppedLike(file));
  }
}

/** Those with the file's date come first. */
function stoppedLike(file: File): string[] {
  return unfinished.value
    .filter((intent) => looksLike(intent, file) && isStopped(intent))
    .toSorted((a, b) => Number(hasDateOf(b, file)) - Number(hasDateOf(a, file)))
    .map(({ id }) => id);
}

/** After an interruption, people give all their files again, and some of those have their jobs. */
function isRepeat(file: File, isSecondTry: boolean): boolean {
  const same = [...intents.values()].filter((one) => looksLike(one, file) && hasDateOf(one, file));
  const open = same.filter(({ job }) => !job);
  if (open.some(isStopped)) return false;
  if (open.length) {
    const where = open.some(isElsewhere) ? " in another tab" : "";
    toast(`${file.name} is already on its way${where}.`, true);
    return true;
  }
  const done = same.find(({ job }) => isSecondTry || job?.isRecovered);
  if (!done?.job) return false;
  update(done.id, { job: { ...done.job, isRecovered: false } });
  toast(`${file.name} has its job already. For another, give it again by itself.`, true);
  return true;
}

/** Resumes the first of the `candidates` whose bytes the file has, or else starts anew. */
function place(file: File, choice: Choice, [first, ...others]: string[], remark = "") {
  if (!first) return take(addIntent(file, choice).id, file, { remark });
  const intent = intents.get(first);
  if (!intent || intent.job || !isStopped(intent)) return place(file, choice, others, remark);
  take(first, file, { differs: () => place(file, choice, others, "Another file of that name") });
}

/** A file that was renamed resumes too. One that has changed takes the row's place and choice. */
function giveTo(intent: Intent, file: File) {
  function differs() {
    if (file.name !== intent.name) return place(file, choiceFor(file.name), stoppedLike(file));
    discard(intent.id);
    place(file, intent.choice, [], "The file has changed, so it starts over");
  }
  const mayBeSame = file.size === intent.size && (intent.digest || file.name === intent.name);
  if (mayBeSame) take(intent.id, file, { differs });
  else differs();
}

function take(id: string, file?: File, { remark = "", differs = () => {} } = {}) {
  const [earlier, { state, problem }] = [transfers.get(id), intents.get(id) as Intent];
  function release(changes: Partial<Intent>) {
    drop(id);
    update(id, { tab: undefined, ...changes });
  }
  const transfer = createTransfer(id, file, {
    accepted(job) {
      const isAlone = Boolean(file) && batch === 1;
      release({ job: { id: job.id, createdAt: job.createdAt, isRecovered: !file } });
      if (isAlone) forget(id); // The user is shown its job at once.
      lastAccepted.value = { job, isAlone };
    },
    differs() {
      // The row goes back to how it was, with the file that it had.
      if (earlier) transfers.set(id, earlier);
      else release({});
      update(id, { state, problem });
      differs();
    },
    needsFile: (why) => release({ problem: why, ...(why === EXPIRED && NO_UPLOAD) }),
  });
  transfer.status.remark = remark;
  transfers.set(id, transfer);
  update(id, { tab: thisTab, state: "waiting", problem: undefined });
}

export function pause(id: string) {
  transfers.get(id)?.stop();
  update(id, { state: "paused" });
}

export function resume(id: string, changes: Partial<Intent> = {}) {
  update(id, { ...changes, state: "waiting" });
}

export function discard(id: string) {
  const intent = intents.get(id);
  drop(id);
  forget(id);
  if (intent) terminate(intent);
}

function drop(id: string) {
  transfers.get(id)?.stop();
  transfers.delete(id);
}

/** An upload may have got its last byte as its page closed, and then its job needs no file. */
async function inspect(id: string) {
  const intent = intents.get(id);
  if (!intent?.url || intent.job || !isInterrupted(intent)) return;
  const isUnchanged = () => intents.get(id)?.url === intent.url && interrupted.value.includes(id);
  try {
    const sent = intent.isSent ? intent.size : await storedBytes(intent.url);
    if (sent === intent.size) await announceTab();
    if (!isUnchanged()) return;
    update(id, { sent, isSent: sent === intent.size });
    if (sent === intent.size) take(id);
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 404)) setTimeout(inspect, ASK_AGAIN_MS, id);
    else if (isUnchanged()) update(id, { ...NO_UPLOAD, problem: EXPIRED });
  }
}

const interrupted = computed(() => unfinished.value.filter(isInterrupted).map(({ id }) => id));

watch(interrupted, (ids, before) => ids.filter((id) => !before.includes(id)).forEach(inspect));

watch(unfinished, () => {
  // Two tabs may take one intent in the same moment. The later one keeps it.
  for (const id of transfers.keys()) if (intents.get(id)?.tab !== thisTab) drop(id);
  const free = Math.max(0, AT_ONCE - inState(...BUSY).length);
  for (const { id } of inState("waiting").slice(0, free)) void transfers.get(id)?.start();
});

addEventListener("beforeunload", (event) => {
  if (inState(...BUSY).length && !access.isLeaving) event.preventDefault();
});
