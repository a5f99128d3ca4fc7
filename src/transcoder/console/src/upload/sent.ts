/** The jobs that this browser's uploads became. They are listed until the user clears them. */

import { computed, watch } from "vue";
import { api, ApiError, ofJob, unwrap } from "../api/client";
import { newer, onChanges } from "../api/live";
import { useReading } from "../api/reading";
import type { Job } from "../api/types";
import { forget, intents } from "./intents";

const accepted = computed(() =>
  [...intents.values()].flatMap(({ id, job }) => (job ? { ...job, intent: id } : [])),
);

async function read(): Promise<Job[]> {
  const wanted = accepted.value;
  if (!wanted.length) return [];
  const from = new Date(Math.min(...wanted.map(({ createdAt }) => Date.parse(createdAt))));
  const query = { from: from.toISOString(), size: Math.min(500, 2 * wanted.length) };
  const { items } = await unwrap(api.GET("/api/jobs", { params: { query } }));
  const jobs = [];
  for (const { id, intent } of wanted) {
    try {
      const listed = items.find((job) => job.id === id);
      jobs.push(listed ?? (await unwrap(api.GET("/api/jobs/{id}", ofJob(id)))));
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
      forget(intent);
    }
  }
  return jobs;
}

export function useSentJobs() {
  const { data, soon } = useReading(read, {
    cost: (known) => 20 * known.length,
    merge: (known, fresh) =>
      fresh.map((job) =>
        newer(
          known.find(({ id }) => id === job.id),
          job,
        ),
      ),
  });
  const ids = computed(() => new Set(accepted.value.map(({ id }) => id)));
  const jobs = computed(() => (data.value ?? []).filter(({ id }) => ids.value.has(id)));

  watch(() => ids.value.size, soon);
  onChanges((changes) => {
    data.value = jobs.value.map((job) => newer(job, changes.get(job.id) ?? job));
    const isShown = (id: string) => jobs.value.some((job) => job.id === id);
    if ([...changes].some(([id, job]) => ids.value.has(id) && !(job && isShown(id)))) soon();
  });

  function clear() {
    for (const { intent } of accepted.value) forget(intent);
  }

  return { jobs, clear };
}
