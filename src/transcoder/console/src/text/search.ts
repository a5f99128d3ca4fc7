/** Finds words in a track, whatever their case and accents, also across two cues. */

export interface Cue {
  id: number;
  start: number;
  text: string;
}

/** Every second part is a match. */
export interface Line {
  cue: Cue;
  parts: string[];
}

/** It keeps the length, so that a position in the result is one in the text. */
function folded(text: string): string {
  return text
    .replace(/[\u00c0-\u052f\u1e00-\u1fff]/g, (letter) => letter.normalize("NFD").charAt(0))
    .replace(/[‘’]/g, "'")
    .toLowerCase();
}

export function search(cues: Cue[], query: string): Line[] {
  const wanted = folded(query.normalize().trim().replace(/\s+/g, " "));
  if (!wanted) return cues.map((cue) => ({ cue, parts: [cue.text] }));
  const whole = folded(cues.map(({ text }) => text).join(" "));
  const lines: Line[] = [];
  let match = whole.indexOf(wanted);
  let start = 0;
  for (const cue of cues) {
    const end = start + cue.text.length;
    const cuts = [0];
    while (match >= 0 && match < end) {
      cuts.push(Math.max(0, match - start), match + wanted.length - start);
      if (match + wanted.length > end) break; // It goes on in the next cue.
      match = whole.indexOf(wanted, match + wanted.length);
    }
    const parts = cuts.map((cut, at) => cue.text.slice(cut, cuts[at + 1]));
    if (parts.length > 1) lines.push({ cue, parts });
    start = end + 1;
  }
  return lines;
}
