import { ref, watchEffect } from "vue";
import { STORED, system, systemTheme, wantedTheme } from "./appearance";

export const theme = ref(wantedTheme());

/** Choosing what the system has goes back to following the system. */
export function switchTheme() {
  theme.value = theme.value === "dark" ? "light" : "dark";
  if (theme.value === systemTheme()) localStorage.removeItem(STORED);
  else localStorage.setItem(STORED, theme.value);
}

system.onchange = () => (theme.value = wantedTheme());
watchEffect(() => (document.documentElement.dataset.theme = theme.value), { flush: "sync" });
