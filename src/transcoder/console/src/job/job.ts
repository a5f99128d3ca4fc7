import { ref, watch } from "vue";
import { api, ofJob, unwrap } from "../api/client";
import { newer, onChanges } from "../api/live";
import { useReading } from "../api/reading";
import { outputsOf, resultOf, type Output } from "../api/results";
import type { Attempt, Job } from "../api/types";
import { isFinal } from "../jobs/wording";

const PAGE_SIZE = 200;

export const SOURCE_REMOVED = "Its source has expired, so upload the file again for a new job.";

/** An ended attempt never changes, so only those from the first running one on are read again. */
async function readAttempts(id: string, known: Attempt[]): Promise<Attempt[]> {
  const running = known.findIndex(({ outcome }) => outcome === null);
  const all = known.slice(0, running < 0 ? undefined : running);
  for (;;) {
    const params = { path: { id }, query: { limit: PAGE_SIZE, after: all.at(-1)?.id } };
    const page = await unwrap(api.GET("/api/jobs/{id}/attempts", { params }));
    all.push(...page);
    if (page.length < PAGE_SIZE) return all;
  }
}

/** A job and its attempts, kept live. */
export function useJob(id: string) {
  const job = useReading(() => unwrap(api.GET("/api/jobs/{id}", ofJob(id))), {
    every: 10,
    merge: newer,
  });
  let known: Attempt[] = [];
  const attempts = useReading(async () => (known = await readAttempts(id, known)), {
    cost: (all) => 20 * all.length,
  });
  const isDeleted = ref(false);

  function update(received: Job) {
    job.data.value = newer(job.data.value, received);
  }

  onChanges((changes) => {
    const received = changes.get(id);
    if (received) update(received);
    isDeleted.value ||= received === null;
  });

  // Each task that starts or ends changes the job. Progress alone does not.
  watch(job.data, (now, before) => {
    if (!now || now.updatedAt === before?.updatedAt) return;
    if (!isFinal(now)) attempts.soon();
    else if (before) void attempts.reread();
  });

  return { ...job, attempts, isDeleted, update };
}

/** The outputs that can be played, streams first. A running job has only its stream. */
export function videosOf(job: Job): Pick<Output, "kind" | "name">[] {
  if (job.resultsRemovedAt || job.parentId) return []; // An addition's go to its parent.
  const stream = /\/files\/([^/]+)\/master\.m3u8$/.exec(job.playbackUrl ?? "")?.[1];
  if (!job.result) return stream ? [{ kind: "hls", name: stream }] : [];
  return outputsOf(job, "hls", "video", "audio");
}

/** Whether it is a finished video, from whose source another can be made. */
export function canEdit(job: Job): boolean {
  const isVideo = job.jobType === "transcode" && Boolean(resultOf(job).source?.video);
  return isVideo && !job.sourceRemoved && videosOf(job).some(({ kind }) => kind !== "audio");
}
