/** Which tabs are still open. The browser itself tells, even of one that crashed. */

import { reactive } from "vue";

/** `crypto.randomUUID` is missing on plain HTTP. */
export const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** New each time that the page loads. */
export const thisTab = randomId();

const lockOf = (tab: string) => `transcoder.tab.${tab}`;
const watched = new Set<string>();
const closed = reactive(new Set<string>());
let held: Promise<unknown> | undefined; // Keeps the database from being collected, and so closed.

// Plain HTTP has no Web Locks. An open database does as well: deleting it waits until it is closed.
const settled = (request: IDBOpenDBRequest) =>
  new Promise((resolve) => (request.onsuccess = request.onerror = () => resolve(request)));

/** Takes a lock until the page ends. Await it before storing `thisTab` where other tabs see it. */
export function announceTab(): Promise<unknown> {
  const name = lockOf(thisTab);
  return (held ??= navigator.locks
    ? new Promise((granted) => navigator.locks.request(name, () => new Promise(() => granted(0))))
    : settled(indexedDB.open(name)));
}

/** Reactive. A tab counts as open until its lock is seen to be free. */
export function isOtherOpenTab(tab: string | undefined): boolean {
  if (!tab || tab === thisTab) return false;
  if (!watched.has(tab)) {
    watched.add(tab);
    const released = navigator.locks
      ? navigator.locks.request(lockOf(tab), () => {})
      : settled(indexedDB.deleteDatabase(lockOf(tab)));
    void released.then(() => closed.add(tab));
  }
  return !closed.has(tab);
}
