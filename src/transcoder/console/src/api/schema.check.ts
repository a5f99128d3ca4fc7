/** Calls as an application would write them. Nothing runs this: `npm run check` compiles it. */

import createClient from "openapi-fetch";
import type { components, paths } from "./schema";

type Job = components["schemas"]["JobDocument"];
type Form = paths["/api/jobs"]["post"]["requestBody"]["content"]["multipart/form-data"];

const client = createClient<paths>();

export async function requests(id: string) {
  const input = { url: "https://example.com/talk.mov" };
  await client.POST("/api/jobs", { body: { payload: { input, preset: "stream" } } });
  await client.POST("/api/jobs", { body: { jobType: "ocr", payload: { input, pages: "1-3" } } });
  await client.POST("/api/jobs", {
    params: { header: { "Idempotency-Key": "talk-17" } },
    body: {
      metadata: { course: 12, tags: ["intro"] },
      payload: {
        input: { uploadId: id },
        clips: [{ end: 61 }, { start: 64.5 }],
        watermark: { input: { jobId: id } },
        outputs: [{ kind: "hls" }, { kind: "video", resolution: 1080 }, { kind: "transcript" }],
      },
    },
  });
  ({ file: "", logo: "", maxRetries: 0, ttlSeconds: 60 }) satisfies Form;
  await client.POST("/api/jobs/{id}/links", { params: { path: { id } }, body: { viewer: "ann" } });
  await client.POST("/api/upload-urls", { body: {} });
  await client.POST("/api/accounts", { body: { name: "acme" } });
  await client.POST("/api/jobs/delete", { body: { status: "FAILED" } });

  // @ts-expect-error An account needs a name.
  await client.POST("/api/accounts", { body: { weight: 2 } });
  // @ts-expect-error There is no such kind.
  ({ outputs: [{ kind: "film" }] }) satisfies components["schemas"]["TranscodePayload"];
}

export function replies(job: Job, account: components["schemas"]["Account"]) {
  job.parentId satisfies string | null;
  account.weight satisfies number;
  account.maxStoredBytes satisfies number | null;
  if (!job.result) return;
  const { source, outputs, warnings, clips, totalPages } = job.result;
  source?.durationSeconds satisfies number | undefined;
  source?.pages satisfies number | undefined;
  if (source?.video) source.video.width satisfies number;
  warnings satisfies string[] | undefined;
  clips satisfies { start: number; end: number; at: number }[] | undefined;
  totalPages satisfies number | undefined;
  for (const output of outputs) {
    output.url satisfies string;
    output.checks satisfies string[] | undefined;
    output.srtPath satisfies string | undefined;
    for (const rung of output.renditions ?? []) rung.bandwidth satisfies number;
  }
}
