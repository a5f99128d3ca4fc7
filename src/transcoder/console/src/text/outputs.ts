/** A job's text tracks, and the requests that add them. */

import { api, postJob, unwrap } from "../api/client";
import { parseTimecode } from "../format";

/** `file` is the form's part named `track`. */
export function addOutput(id: string, output: object, file?: File) {
  const payload = { outputs: [output] };
  return postJob(`/api/jobs/${id}/outputs`, payload, { track: file });
}

export function removeOutput(id: string, name: string) {
  return unwrap(api.DELETE("/api/jobs/{id}/outputs/{name}", { params: { path: { id, name } } }));
}

/** The language in a name such as `talk.fr.srt` or `talk.pt-BR.vtt`. */
export const languageIn = (filename: string) =>
  /\.([a-z]{2,3}(?:[-_]\w{2,4})?)\.\w+$/i.exec(filename)?.[1] ?? "";

/** Reads lines such as `1:02 The title`, as video sites write them. */
export function parseChapters(text: string) {
  return text.split("\n").flatMap((line, at) => {
    if (!line.trim()) return [];
    const [, time = "", title = ""] = /^(\S+)\s*(?:[-–—]\s+)?(.*)$/.exec(line.trim()) ?? [];
    const start = parseTimecode(time);
    if (Number.isNaN(start))
      throw new Error(`Line ${at + 1} must start with a time, such as 1:02.`);
    return { start, title };
  });
}
