/** Addresses of a job's files that an img, a video or a link can use: those cannot send a key. */

import { caller, readCaller } from "./caller";
import { api, ofJob, unwrap } from "./client";
import { access } from "./key";
import type { Job } from "./types";

export interface Files {
  /** A file's address is this and its path. */
  folder: string;
  zip: string;
}

const TTL_SECONDS = 12 * 3600;

const signed = new Map<string, { files: Files; renewAt: number }>();

export async function filesOf(id: string): Promise<Files> {
  if (!access.key) return { folder: `/api/jobs/${id}/files/`, zip: `/api/jobs/${id}/download/zip` };
  const known = signed.get(id);
  if (known && Date.now() < known.renewAt) return known.files;
  const ttlSeconds = Math.min(TTL_SECONDS, (caller.value ?? (await readCaller())).maxLinkSeconds);
  const body = { ttlSeconds, listed: false };
  const link = await unwrap(api.POST("/api/jobs/{id}/links", { ...ofJob(id), body }));
  // Only the paths: the service may call itself by another name than this page's.
  const files = { folder: pathOf(link.baseUrl), zip: pathOf(link.zipUrl ?? "") };
  signed.set(id, { files, renewAt: Date.now() + 1000 * ttlSeconds * 0.75 });
  return files;
}

export function pathOf(url: string): string {
  return new URL(url, location.href).pathname.replace(/^.*?\/api\//, "/api/");
}

/** A name to save under: the source's, with another ending. */
export function savedAs(job: Job, ending: string): string {
  return (job.filename?.replace(/\.[^.]*$/, "") || job.id) + ending;
}
