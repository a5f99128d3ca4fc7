import type { Account } from "../api/types";
import { bytes, count } from "../format";

/** `unit` is what one in the form's field stands for. */
export const LIMITS = {
  maxRunningTasks: {
    label: "Running tasks",
    unit: 1,
    show: (n: number) => count(n, "running task"),
  },
  maxWaitingJobs: {
    label: "Unfinished jobs",
    unit: 1,
    show: (n: number) => count(n, "unfinished job"),
  },
  requestsPerMinute: {
    label: "Requests a minute",
    unit: 1,
    show: (n: number) => `${count(n, "request")} a minute`,
  },
  maxEventStreams: {
    label: "Event streams",
    unit: 1,
    show: (n: number) => count(n, "event stream"),
  },
  maxStoredBytes: { label: "Stored, in GB", unit: 1e9, show: (n: number) => `${bytes(n)} stored` },
};

export type Limit = keyof typeof LIMITS;

export const LIMIT_NAMES = Object.keys(LIMITS) as Limit[];

export function limitsOf(account: Account): string[] {
  return LIMIT_NAMES.flatMap((name) => {
    const limit = account[name];
    return typeof limit === "number" ? LIMITS[name].show(limit) : [];
  });
}

/** By id, since a name may change, and one that came from a key may hold a slash. */
export function ofAccount(account: { id: string }) {
  return { params: { path: { name: account.id } } };
}
