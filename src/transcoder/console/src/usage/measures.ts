import type { Usage } from "../api/types";
import { bytes, duration, number } from "../format";

const time = (seconds: number) => (seconds ? duration(seconds) : "0");

export const MEASURES = {
  jobs: { name: "Jobs", show: number },
  inputSeconds: { name: "Input", show: time },
  outputSeconds: { name: "Output", show: time },
  cpuSeconds: { name: "CPU time", show: time },
  storedBytes: { name: "Stored", show: bytes },
  deliveredBytes: { name: "Delivered", show: bytes },
};

export type Measure = keyof typeof MEASURES;

export function total(items: Usage[], measure: Measure): number {
  return items.reduce((sum, item) => sum + item[measure], 0);
}

/** The last days up to today, in UTC, as usage is counted. */
export function lastDays(length: number): string[] {
  return Array.from({ length }, (_, at) =>
    new Date(Date.now() - (length - 1 - at) * 86_400_000).toISOString().slice(0, 10),
  );
}
