/** The pages of a document that OCR has read. */

import type { Job } from "../api/types";

export interface Block {
  label: string;
  coordinate: [left: number, top: number, right: number, bottom: number];
  content: string;
  is_image_block: boolean;
  rows?: string[][];
  labels?: string[];
}

export interface Page {
  width: number;
  height: number;
  blocks: Block[];
}

export function pagesOf(job: Job): number[] {
  if (job.jobType !== "ocr" || !job.result || job.resultsRemovedAt) return [];
  const total = job.totalPages ?? 0;
  const numbers = new Set<number>();
  // The payload may choose some, as in "1-3,7,10-". A range may run past the document's end.
  for (const range of String(job.payload.pages ?? "1-").split(",")) {
    const [start = "", end = start] = range.split(/[-–]/);
    const first = Number(start) || 1;
    const last = Math.min(Number(end) || Infinity, first + total - 1);
    for (let page = first; page <= last; page++) numbers.add(page);
  }
  return [...numbers].sort((a, b) => a - b).slice(0, total);
}

export function pagePaths(page: number) {
  const name = `page_${String(page).padStart(4, "0")}`;
  return { picture: `pages/${name}.jpg`, blocks: `metadata/${name}.json` };
}
