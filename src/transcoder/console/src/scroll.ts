/**
 * Back, Forward and a reload return to the same place on a page.
 *
 * The browser tries that before the page has read its data, when it is too short to scroll. Rows may
 * also have been added above meanwhile, so the place is kept by the first `data-anchor` in view.
 */

import type { Router, RouterScrollBehavior } from "vue-router";

interface Place {
  top: number;
  anchor?: { name?: string; top: number };
}

/** The history entry on the screen. After Back, `history.state` is already the next one's. */
let position: number | undefined;

const storageKey = () => `transcoder.scroll.${position}`;
const anchors = () => [...document.querySelectorAll<HTMLElement>("[data-anchor]")];
const topOf = (element: Element) => element.getBoundingClientRect().top;
const isLoading = () => Boolean(document.querySelector("main [data-loading]"));

function remember() {
  if (position === undefined || isLoading()) return;
  if (!scrollY) return sessionStorage.removeItem(storageKey());
  const first = anchors().find((each) => topOf(each) >= 0 && topOf(each) < innerHeight);
  const anchor = first && { name: first.dataset.anchor, top: topOf(first) };
  sessionStorage.setItem(storageKey(), JSON.stringify({ top: scrollY, anchor } satisfies Place));
}

async function returnTo({ top, anchor }: Place) {
  const entry = position;
  scrollTo(0, 0);
  do await new Promise(requestAnimationFrame);
  while (isLoading() && position === entry);
  if (position !== entry || scrollY) return; // The user has moved on.
  const row = anchors().find((each) => each.dataset.anchor === anchor?.name);
  scrollTo(0, row && anchor ? topOf(row) - anchor.top : top);
}

export const scrollBehavior: RouterScrollBehavior = (to, from) => {
  const isReturn = history.state.wasShown && history.state.position !== position;
  position = history.state.position;
  history.replaceState({ ...history.state, wasShown: true }, "");
  if (isReturn) void returnTo(JSON.parse(sessionStorage.getItem(storageKey()) ?? '{"top": 0}'));
  else sessionStorage.removeItem(storageKey());
  const isTurn = to.path === "/jobs" && to.query.page !== from.query.page;
  return !isReturn && (to.path !== from.path || isTurn) && { top: 0 };
};

export function keepPlaces(router: Router) {
  router.beforeEach(remember);
  addEventListener("pagehide", remember);
}
