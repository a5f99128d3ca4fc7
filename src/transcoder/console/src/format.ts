/** Numbers and times, as people read them. */

const whole = new Intl.NumberFormat();
const short = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 3 });
const dayAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const day = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export const number = whole.format;

export function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${number(amount)} ${amount === 1 ? noun : plural}`;
}

function scaled(amount: number, unit: string): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, amount / 0.9995)) / 3));
  return `${short.format(amount / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}${unit}`;
}

export const bytes = (amount: number) => scaled(amount, "B");
export const bitRate = (amount: number) => scaled(amount, "bit/s");

export function duration(seconds: number): string {
  const total = Math.round(seconds);
  if (seconds < 0.9995) return `${Math.max(0, Math.round(1000 * seconds))} ms`;
  if (total < 60) return `${seconds < 10 ? Number(seconds.toFixed(1)) : total} s`;
  const both = (large: number, unit: string, small: number, part: string) =>
    `${Math.floor(large)} ${unit}${small >= 1 ? ` ${Math.floor(small)} ${part}` : ""}`;
  if (total < 3600) return both(total / 60, "min", total % 60, "s");
  if (total < 86400) return both(total / 3600, "h", (total % 3600) / 60, "min");
  return both(total / 86400, "d", (total % 86400) / 3600, "h");
}

/** For an estimate, which should not look exact. */
export function roughly(seconds: number): string {
  return duration(seconds < 90 ? Math.max(1, Math.round(seconds)) : Math.round(seconds / 60) * 60);
}

export function timecode(seconds: number): string {
  const total = Math.floor(seconds);
  const [hours, minutes] = [Math.floor(total / 3600), Math.floor(total / 60) % 60];
  const two = (part: number) => String(part).padStart(2, "0");
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(total % 60)}`;
}

/** To the millisecond, rounded down, so that it stays inside the frame that is shown. */
export function exactTimecode(seconds: number): string {
  const ms = Math.floor(1000 * seconds + 1e-6);
  return (
    timecode(ms / 1000) +
    (ms % 1000 ? `.${ms % 1000}`.replace(/\d+/, (d) => d.padStart(3, "0")).replace(/0+$/, "") : "")
  );
}

/** Reads `62.5`, `1:02.5` or `0:01:02,5`. It gives NaN for anything else. */
export function parseTimecode(text: string): number {
  if (!/^\d+(:[0-5]?\d){0,2}([.,]\d+)?$/.test(text.trim())) return NaN;
  return text
    .replace(",", ".")
    .split(":")
    .reduce((sum, part) => 60 * sum + Number(part), 0);
}

export function moment(time: string | number): string {
  return dayAndTime.format(new Date(time));
}

export function ago(time: string, now: number): string {
  const minutes = Math.floor((now - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : day.format(new Date(time));
}

export function secondsBetween(start: string, end: string | number): number {
  return (new Date(end).getTime() - Date.parse(start)) / 1000;
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Joins the parts that are there. */
export function dotted(...parts: unknown[]): string {
  return parts.filter(Boolean).join(" · ");
}
