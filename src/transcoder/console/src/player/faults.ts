/** What an error of Shaka Player's means for the next step. */

import { isTemporary } from "./listing";
import { shaka } from "./shaka";

const { Category, Code } = shaka.util.Error;

export interface Fault {
  /** `temporary` passes by itself, `refused` is a 4xx, and `media` is what arrived or its decoding. */
  kind: "temporary" | "refused" | "media";
  isOfSegment: boolean;
  retryAfterMs?: number;
}

export function faultOf({ category, code, data }: shaka.util.Error): Fault {
  if (category !== Category.NETWORK) return { kind: "media", isOfSegment: false };
  const [address, status, , headers] = code === Code.BAD_HTTP_STATUS ? data : [data[0], 0];
  return {
    kind: isTemporary(status) ? "temporary" : "refused",
    isOfSegment: !String(address).endsWith(".m3u8"),
    retryAfterMs: 1000 * Number(headers?.["retry-after"]) || undefined,
  };
}
