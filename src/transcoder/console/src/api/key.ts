/** The API key. It stays in this tab unless the user asks us to remember it. */

import { reactive } from "vue";

const NAME = "transcoder.key";
const stored = sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);

export const access = reactive({
  key: stored,
  mustSignIn: !stored && document.documentElement.dataset.keys === "on",
  wasRefused: false,
});

export function authorization(key = access.key): Record<string, string> {
  return key ? { Authorization: `Bearer ${key}` } : {};
}

export function signIn(key: string, remember: boolean) {
  (remember ? localStorage : sessionStorage).setItem(NAME, key);
  Object.assign(access, { key, mustSignIn: false, wasRefused: false });
}

export function forgetKey() {
  sessionStorage.removeItem(NAME);
  localStorage.removeItem(NAME);
}

/** For a 401: the key has been revoked, or keys were turned on after the page had loaded. */
export function askForKey() {
  if (access.mustSignIn) return;
  forgetKey();
  Object.assign(access, { key: null, mustSignIn: true, wasRefused: access.key !== null });
}
