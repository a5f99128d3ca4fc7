import { ref, watchEffect } from "vue";

const NAME = "transcoder.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");

export const theme = ref(localStorage.getItem(NAME) ?? systemTheme());

/** Choosing what the system has goes back to following the system. */
export function switchTheme() {
  theme.value = theme.value === "dark" ? "light" : "dark";
  if (theme.value === systemTheme()) localStorage.removeItem(NAME);
  else localStorage.setItem(NAME, theme.value);
}

system.onchange = () => (theme.value = localStorage.getItem(NAME) ?? systemTheme());
watchEffect(() => (document.documentElement.dataset.theme = theme.value), { flush: "sync" });
