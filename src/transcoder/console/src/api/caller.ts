/** What this tab's key may do, and its account. */

import { computed, shallowRef, watch } from "vue";
import { api, unwrap } from "./client";
import { access } from "./key";
import { connections } from "./live";
import type { Caller } from "./types";

export const caller = shallowRef<Caller>();
export const isAdmin = computed(() => caller.value?.scopes.includes("admin") ?? false);

/** A failed reading is made up for when the event stream next connects. */
export function followCaller() {
  watch(
    [() => access.key, connections],
    async () => {
      if (access.mustSignIn) return;
      caller.value = await unwrap(api.GET("/api/caller")).catch(() => caller.value);
    },
    { immediate: true },
  );
}
