<!-- Takes files that are dropped or pasted anywhere, on any page. -->
<script setup lang="ts">
import { Upload } from "@lucide/vue";
import { onUnmounted, ref, watch } from "vue";
import { useRouter } from "vue-router";
import { nameOf } from "../jobs/wording";
import { act, toast } from "../parts/toasts";
import { addFiles, lastAccepted } from "./uploads";

const router = useRouter();
const depth = ref(0); // Each element under the pointer has its own enter and leave.
const unmounted = new AbortController();

function onDrag(
  type: "dragenter" | "dragleave" | "dragover" | "drop",
  run: (e: DragEvent) => void,
) {
  const listener = (event: DragEvent) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    run(event);
  };
  addEventListener(type, listener, { signal: unmounted.signal });
}

onDrag("dragenter", () => depth.value++);
onDrag("dragleave", () => (depth.value = Math.max(0, depth.value - 1)));
onDrag("dragover", () => {});
onDrag("drop", (event) => {
  depth.value = 0;
  void act(() => take(event.dataTransfer));
});
addEventListener("paste", (event) => act(() => take(event.clipboardData)), {
  signal: unmounted.signal,
});
onUnmounted(() => unmounted.abort());

async function take(given: DataTransfer | null) {
  const items = [...(given?.items ?? [])].filter((item) => item.kind === "file");
  const files = items.filter((item) => !item.webkitGetAsEntry()?.isDirectory);
  if (files.length < items.length) toast("A folder cannot be uploaded. Drop its files.", true);
  if (!files.length) return;
  await addFiles(files.flatMap((item) => item.getAsFile() ?? []));
  await router.push("/");
}

watch(lastAccepted, (accepted) => {
  if (!accepted) return;
  if (router.currentRoute.value.path !== "/") toast(`Uploaded ${nameOf(accepted.job)}.`);
  else if (accepted.isAlone) void router.push(`/jobs/${accepted.job.id}`);
});
</script>

<template>
  <div v-if="depth" class="cover"><Upload />Drop to upload</div>
</template>

<style scoped>
.cover {
  position: fixed;
  z-index: 2;
  inset: 0;
  display: grid;
  place-content: center;
  justify-items: center;
  gap: 0.5rem;
  outline: 2px dashed var(--accent);
  outline-offset: -1rem;
  background: color-mix(in srgb, var(--page) 92%, transparent);
  color: var(--accent);
  font-size: 1.5rem;
  font-weight: 600;
  pointer-events: none;
}
</style>
