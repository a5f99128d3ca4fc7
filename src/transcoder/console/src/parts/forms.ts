import { ref } from "vue";
import { messageOf } from "../api/client";
import { parseTimecode } from "../format";

/** Runs a form's action once at a time, and keeps its error: a toast would lie under a dialog. */
export function useSubmit<Given extends unknown[]>(action: (...given: Given) => Promise<unknown>) {
  const isBusy = ref(false);
  const problem = ref("");

  async function submit(...given: Given) {
    if (isBusy.value) return;
    [isBusy.value, problem.value] = [true, ""];
    await action(...given).catch((error) => (problem.value = messageOf(error)));
    isBusy.value = false;
  }

  return { submit, isBusy, problem };
}

/** The time in a field that may be left empty. */
export function secondsIn(text: string): number | undefined {
  if (!text.trim()) return undefined;
  const seconds = parseTimecode(text);
  if (Number.isNaN(seconds)) throw new Error(`“${text}” is not a time. Write it as 1:02.5.`);
  return seconds;
}
