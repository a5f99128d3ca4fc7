import { reactive } from "vue";
import { messageOf } from "../api/client";

export const toasts = reactive(new Map<number, { text: string; isError: boolean }>());

let made = 0;

/** An error stays until it is closed. */
export function toast(text: string, isError = false) {
  const id = ++made;
  toasts.set(id, { text, isError });
  if (!isError) setTimeout(() => toasts.delete(id), 4000);
}

/** Does what a button asks, and says so if it cannot. */
export async function act(action: () => Promise<unknown>) {
  try {
    await action();
  } catch (error) {
    toast(messageOf(error), true);
  }
}
