import { watch } from "vue";
import { api, unwrap } from "../api/client";
import { newer, onChanges } from "../api/live";
import { useReading } from "../api/reading";
import type { Job, Status } from "../api/types";

export interface Filter {
  status?: Status;
  jobType?: string;
  externalId?: string;
  failureCode?: string;
  account?: string;
  search?: string;
  /** Days in the browser's time zone, as the list shows them. Both are included. */
  from?: string;
  to?: string;
}

/** The filter as the API takes it. */
export function queryOf({ from, to, ...others }: Filter) {
  const midnight = (day: string, later: number) => {
    const moment = new Date(`${day}T00:00`);
    moment.setDate(moment.getDate() + later);
    return moment.toISOString();
  };
  return { ...others, from: from && midnight(from, 0), to: to && midnight(to, 1) };
}

function isMatch(job: Job, filter: Filter): boolean {
  const { search, from, to, ...exact } = queryOf(filter);
  const created = Date.parse(job.createdAt);
  const folded = (text: string) => text.normalize("NFKC").toUpperCase();
  return (
    Object.entries(exact).every(([name, value]) => !value || job[name as keyof Job] === value) &&
    folded(`${job.filename ?? ""}\n${job.externalId ?? ""}`).includes(folded(search ?? "")) &&
    !(from && created < Date.parse(from)) &&
    !(to && created >= Date.parse(to))
  );
}

/** One page of jobs, kept live. Events change rows in place; the service says which rows. */
export function useJobList(
  filter: () => Filter,
  page: () => number,
  size: number,
  cursor?: () => string | undefined,
) {
  const query = () => ({ ...queryOf(filter()), page: page(), cursor: cursor?.(), size });
  const subject = () => JSON.stringify(query());
  // Events that came while the page was being read, perhaps about rows that we did not have yet.
  const eventsDuringRead = new Map<string, Job>();

  async function read() {
    eventsDuringRead.clear();
    const found = await unwrap(api.GET("/api/jobs", { params: { query: query() } }));
    return { ...found, items: found.items.map((job) => newer(eventsDuringRead.get(job.id), job)) };
  }

  const list = useReading(read, { every: 15, subject });
  watch(subject, () => (list.data.value = undefined));

  const matches = (job: Job) => isMatch(job, filter());

  function belongs(job: Job, shown: Job[]) {
    const isAfter = (other?: Job) =>
      other && Date.parse(job.createdAt) >= Date.parse(other.createdAt);
    const isAbove = page() > 0 && isAfter(shown[0]);
    return matches(job) && !isAbove && (shown.length < size || isAfter(shown.at(-1)));
  }

  onChanges((changes) => {
    const known = list.data.value;
    const shown = known?.items ?? [];
    for (const [id, job] of changes) {
      if (job) eventsDuringRead.set(id, job);
      const isShown = shown.some((other) => other.id === id);
      if (isShown ? !job || !matches(job) : job && belongs(job, shown)) list.soon();
    }
    if (!known || !shown.some((job) => changes.has(job.id))) return;
    const items = shown.flatMap((job) => {
      const received = changes.get(job.id);
      return received === null ? [] : received ? newer(job, received) : job;
    });
    list.data.value = { ...known, items };
  });

  return list;
}
