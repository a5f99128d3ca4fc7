/** What this tab's key may do, and its account. */

import { computed, shallowRef } from "vue";
import { api, unwrap } from "./client";
import { access } from "./key";
import { useReading } from "./reading";
import type { Caller } from "./types";

export const caller = shallowRef<Caller>();
export const isAdmin = computed(() => caller.value?.scopes.includes("admin") ?? false);

export async function readCaller(): Promise<Caller> {
  return (caller.value = await unwrap(api.GET("/api/caller")));
}

export function followCaller() {
  const read = async () => (access.mustSignIn ? undefined : readCaller());
  useReading(read, { every: 600, subject: () => access.key });
}
