import { onScopeDispose, shallowRef, watch, type WatchSource } from "vue";
import { isVisible } from "../clock";
import { ApiError, messageOf } from "./client";
import { connections } from "./live";

interface Options<T> {
  /** Seconds between readings. The event stream can miss a change, so nothing is read only once. */
  every?: number;
  /** What is being read. When it changes, it is read again at once. */
  subject?: WatchSource;
  /** For what can grow large: the fewest milliseconds between two readings of it. */
  cost?: (known: T) => number;
  merge?: (known: T, read: T) => T;
}

const SOON_MS = 1000;
const AFTER_ERROR_SECONDS = 10;

/** Reads from the API, and again now and then. What was read outlasts a failed reading. */
export function useReading<T>(read: () => Promise<T>, options: Options<T> = {}) {
  const data = shallowRef<T>();
  const error = shallowRef<ApiError>();
  let turn = 0;
  let timer = 0;
  let dueAt = Infinity;
  let isReading = false;
  let isWanted = false;

  async function reread() {
    const mine = ++turn;
    clearTimeout(timer);
    [dueAt, isReading, isWanted] = [Infinity, true, false];
    try {
      const fresh = await read();
      if (mine !== turn) return;
      data.value = data.value && options.merge ? options.merge(data.value, fresh) : fresh;
      error.value = undefined;
    } catch (cause) {
      if (mine !== turn) return;
      error.value = cause instanceof ApiError ? cause : new ApiError(messageOf(cause));
    }
    isReading = false;
    const seconds = Math.min(options.every ?? 30, error.value ? AFTER_ERROR_SECONDS : Infinity);
    if (error.value?.status !== 404) schedule(isWanted ? pause() : 1000 * seconds);
  }

  const pause = () => Math.max(SOON_MS, (data.value && options.cost?.(data.value)) || 0);

  function schedule(ms: number) {
    if (Date.now() + ms >= dueAt) return;
    clearTimeout(timer);
    dueAt = Date.now() + ms;

    timer = window.setTimeout(() => isVisible.value && reread(), ms);
  }

  /** However often this is called, it reads at most once a second. */
  function soon() {
    if (isReading) isWanted = true;
    else schedule(pause());
  }

  watch([connections, options.subject ?? (() => null)], reread, { immediate: true });
  watch(isVisible, (isShown) => isShown && reread());
  onScopeDispose(() => {
    turn++;
    clearTimeout(timer);
  });
  return { data, error, reread, soon };
}
