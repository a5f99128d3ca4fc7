/**
 * Which page of the list is shown. Older takes the service's cursor, which arriving jobs do not
 * shift. The cursors of the pages before it stay in the history entry, for Newer. An address that
 * has no cursor is counted from the newest job.
 */

import { computed } from "vue";
import { useRoute, useRouter, type LocationQuery, type Router } from "vue-router";

let lastQuery: LocationQuery = {};

export function usePaging() {
  const route = useRoute();
  const router = useRouter();
  const asked = (name: string) => /^\d{1,18}$/.exec(String(route.query[name]))?.[0];
  const page = computed(() => Math.min(Number(asked("page")) || 1, 1e6));
  const cursor = computed(() => (page.value > 1 ? asked("cursor") : undefined));

  function turnTo(wanted: number, { next = "", replace = false } = {}) {
    const cursors = { ...history.state.cursors, [page.value]: cursor.value };
    const place = wanted > 1 ? { page: wanted, cursor: next || cursors[wanted] } : {};
    const query = { ...route.query, page: undefined, cursor: undefined, ...place };
    void router.push({ query, state: { cursors }, replace });
  }

  return { page, cursor, turnTo };
}

export function rememberList(query: LocationQuery) {
  lastQuery = query;
}

/** To the page and the filters from which a job was opened. */
export function returnToList(router: Router) {
  if (/^\/jobs(\?|$)/.test(history.state.back ?? "")) router.back();
  else void router.replace({ path: "/jobs", query: lastQuery });
}
