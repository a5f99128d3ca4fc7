/** The API key. It stays in this tab unless the user asks us to remember it. */

import { reactive } from "vue";
import { currentSession, endSession, hasEnded, joinSession, onSessionEnd } from "./session";

const KEY = "transcoder.key";
const KEY_SESSION = "transcoder.key-session"; // The session in which this tab's key was given.
const OWNER = "transcoder.owner"; // A hash of the key that the stored uploads belong to.
const REFUSAL = "transcoder.refusal"; // Tells the next page why it must ask for a key.
export const UPLOADS_PREFIX = "tus::";

if ((sessionStorage.getItem(KEY_SESSION) ?? "") !== currentSession())
  sessionStorage.removeItem(KEY);
const stored = sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
const refusal = sessionStorage.getItem(REFUSAL);
sessionStorage.removeItem(REFUSAL);

export const access = reactive({
  key: stored,
  mustSignIn: !stored && (document.documentElement.dataset.keys === "on" || refusal !== null),
  wasRefused: refusal === "revoked",
  isLeaving: false,
});

// A tab that is waiting for a key has nothing to hide, so it keeps its address.
onSessionEnd(() => (access.mustSignIn && !access.isLeaving ? location.reload() : leave()));

export function authorization(key = hasEnded() ? null : access.key): Record<string, string> {
  return key ? { Authorization: `Bearer ${key}` } : {};
}

export function signIn(key: string, remember: boolean) {
  const owner = shortHash(key);
  // The last key's tab may have been closed without signing out.
  if (localStorage.getItem(OWNER) !== owner) clearBrowser();
  joinSession();
  localStorage.setItem(OWNER, owner);
  (remember ? localStorage : sessionStorage).setItem(KEY, key);
  sessionStorage.setItem(KEY_SESSION, currentSession());
  Object.assign(access, { key, mustSignIn: false, wasRefused: false });
}

export function signOut() {
  clearBrowser();
  leave();
}

/** For a 401: the key has been revoked, or keys were turned on after the page had loaded. */
export function askForKey() {
  if (access.mustSignIn) return;
  if (hasEnded()) return leave(); // What is stored now belongs to a later session.
  sessionStorage.setItem(REFUSAL, access.key ? "revoked" : "missing");
  signOut();
}

/** Removes what the last key left in storage and in the HTTP cache, and signs other tabs out. */
function clearBrowser() {
  const uploads = Object.keys(localStorage).filter((name) => name.startsWith(UPLOADS_PREFIX));
  for (const name of [KEY, OWNER, ...uploads]) localStorage.removeItem(name);
  endSession();
  if (isSecureContext) fetch("/?clear-cache", { method: "HEAD", keepalive: true }).catch(() => {});
}

/** Loading the page again stops the key's uploads, and leaves nothing of it in memory. */
function leave() {
  sessionStorage.removeItem(KEY);
  Object.assign(access, { key: null, mustSignIn: true, isLeaving: true });
  location.replace("/");
}

/** FNV-1a. `crypto.subtle` is missing on plain HTTP, and this need only tell keys apart. */
function shortHash(text: string): string {
  const step = (hash: number, letter: string) => Math.imul(hash ^ letter.charCodeAt(0), 0x01000193);
  return ([...text].reduce(step, 0x811c9dc5) >>> 0).toString(16);
}
