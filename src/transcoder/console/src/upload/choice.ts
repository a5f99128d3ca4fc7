/** What to make of the next upload, and the request that asks for it. */

import { reactive } from "vue";
import { api, unwrap } from "../api/client";
import { access } from "../api/key";
import type { Job } from "../api/types";

export interface Choice {
  jobType: string;
  preset: string;
  languages: string;
}

// Of the presets, only `stream` plays while it encodes.
export const choice = reactive<Choice>({ jobType: "transcode", preset: "stream", languages: "" });

/** No preset can do anything with a PDF. */
export function choiceFor(name: string): Choice {
  const isDocument = choice.jobType === "transcode" && /\.pdf$/i.test(name);
  return { ...choice, jobType: isDocument ? "ocr" : choice.jobType };
}

function payloadOf({ jobType, preset, languages }: Choice): Record<string, unknown> {
  if (jobType === "transcode") return { preset };
  const named = languages.split(/[\s,+]+/).filter(Boolean);
  return jobType === "ocr" && named.length ? { languages: named } : {};
}

export function labelOf({ jobType, preset, languages }: Choice): string {
  if (jobType === "ocr") return languages.trim() ? `OCR (${languages.trim()})` : "OCR";
  return jobType === "transcode" ? preset : jobType;
}

type Input = { uploadId?: string } | { url: string };

export function submit(made: Choice, input: Input, idempotencyKey: string): Promise<Job> {
  // The schema names the built-in job types, and a service may have more.
  const jobType = made.jobType as "transcode";
  const body = { jobType, payload: { input, ...payloadOf(made) } };
  return unwrap(api.POST("/api/jobs", { body, headers: { "Idempotency-Key": idempotencyKey } }));
}

export function curlFor(made: Choice, input: { url: string } | { filename: string }): string {
  const payload = payloadOf(made);
  const lines = [`curl ${quoted(`${location.origin}/api/jobs`)}`];
  if (access.key) lines.push('-H "Authorization: Bearer $TRANSCODER_API_KEY"');
  if ("url" in input) {
    const body = { jobType: made.jobType, payload: { input, ...payload } };
    lines.push("-H 'Content-Type: application/json'", `-d ${quoted(JSON.stringify(body))}`);
    return lines.join(" \\\n  ");
  }
  // curl gives a meaning of its own to a comma or a semicolon outside double quotes.
  const { filename } = input;
  const path = /^[\w.][\w.-]*$/.test(filename)
    ? filename
    : `"./${filename.replace(/["\\]/g, "\\$&")}"`;
  lines.push(`-F ${quoted(`file=@${path}`)}`);
  if (made.jobType === "transcode") lines.push(`-F ${quoted(`preset=${made.preset}`)}`);
  else lines.push(`-F ${quoted(`jobType=${made.jobType}`)}`);
  if (payload.languages)
    lines.push(`--form-string ${quoted(`payload=${JSON.stringify(payload)}`)}`);
  return lines.join(" \\\n  ");
}

function quoted(word: string): string {
  return /^[\w@=:./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
