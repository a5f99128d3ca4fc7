/** One sign-in, shared by all of this browser's tabs. When it ends, each of them loads afresh. */

// Changes whenever a session ends. A tab that was closed or frozen meanwhile can still tell.
const SESSION = "transcoder.session";

export const currentSession = () => localStorage.getItem(SESSION) ?? "";

let joined = currentSession();

export const hasEnded = () => joined !== currentSession();

export function joinSession() {
  joined = currentSession();
}

export function endSession() {
  localStorage.setItem(SESSION, crypto.getRandomValues(new Uint32Array(2)).join("-"));
}

/** A page that returns from the back/forward cache has missed the `storage` event. */
export function onSessionEnd(listener: () => void) {
  for (const type of ["storage", "visibilitychange", "pageshow"]) {
    addEventListener(type, () => !isUnloading(type) && hasEnded() && listener(), { capture: true });
  }
}

const isUnloading = (type: string) => type === "visibilitychange" && document.hidden;
