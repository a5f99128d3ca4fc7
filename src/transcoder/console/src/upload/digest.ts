/**
 * A running checksum of a file's first bytes. It tells whether a file that is given again is the
 * one whose upload was begun, which its name, size and date cannot. `crypto.subtle` is missing on
 * plain HTTP, and this need only tell one user's files apart.
 */

export interface Digest {
  bytes: number;
  /** 64 bits, mixed as in MurmurHash3. */
  sums: [number, number];
}

const BLOCK_BYTES = 4 * 1024 * 1024; // A few milliseconds, so that the page stays responsive.
const START: Digest = { bytes: 0, sums: [0x243f6a88, 0x13198a2e] };

/** Goes on from `from` until it covers `end`, which is a multiple of the block or the file's end. */
export async function digestOf(
  file: File,
  end: number,
  signal: AbortSignal,
  from = START,
  onProgress?: (bytes: number) => void,
): Promise<Digest> {
  let { bytes, sums } = from;
  while (bytes < end) {
    const next = Math.min(bytes + BLOCK_BYTES, end);
    const block = await file.slice(bytes, next).arrayBuffer();
    signal.throwIfAborted();
    if (block.byteLength !== next - bytes) throw new DOMException("", "NotReadableError");
    [bytes, sums] = [next, mixed(sums, wordsOf(block))];
    onProgress?.(bytes);
  }
  return { bytes, sums };
}

function wordsOf(block: ArrayBuffer): Int32Array {
  if (block.byteLength % 4 === 0) return new Int32Array(block);
  const padded = new Int32Array(Math.ceil(block.byteLength / 4));
  new Uint8Array(padded.buffer).set(new Uint8Array(block));
  return padded;
}

const rotated = (word: number, bits: number) => (word << bits) | (word >>> (32 - bits));

function mixed([one, other]: Digest["sums"], words: Int32Array): Digest["sums"] {
  for (let at = 0; at < words.length; at++) {
    const word = Math.imul(rotated(Math.imul(words[at] ?? 0, 0xcc9e2d51), 15), 0x1b873593);
    one = (Math.imul(rotated(one ^ word, 13), 5) + 0xe6546b64) | 0;
    other = (Math.imul(rotated(other ^ word, 19), 0x85ebca6b) + one) | 0;
  }
  return [one, other];
}
