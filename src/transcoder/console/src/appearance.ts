/** The preferred theme. It has no dependencies, since `/docs` loads no Vue. */

export const STORED = "transcoder.theme";
export const system = matchMedia("(prefers-color-scheme: dark)");
export const systemTheme = () => (system.matches ? "dark" : "light");
export const wantedTheme = () => localStorage.getItem(STORED) ?? systemTheme();
