/** `styles/tokens.css` gives each its colours. */
export type Tone = "plain" | "accent" | "good" | "warn" | "bad";
