<script setup lang="ts">
import { Ban, Trash2 } from "@lucide/vue";
import { computed, ref } from "vue";
import { api, unwrap } from "../api/client";
import { count } from "../format";
import ConfirmDialog from "../parts/ConfirmDialog.vue";
import { toast } from "../parts/toasts";
import { queryOf, type Filter } from "./list";

interface Outcome {
  cancelled?: number;
  deleted?: number;
  nextCursor: string | null;
}

const props = defineProps<{ filter: Filter; total: number; isEstimate: boolean }>();
const emit = defineEmits<{ done: [] }>();
const dialog = ref<"cancel" | "delete">();

const jobs = computed(() => `${props.isEstimate ? "about " : ""}${count(props.total, "job")}`);
const canCancel = computed(() => [undefined, "QUEUED", "PROCESSING"].includes(props.filter.status));

async function changeAll(path: "/api/jobs/cancel" | "/api/jobs/delete", verb: string) {
  const filter = queryOf(props.filter);
  let [changed, cursor] = [0, null as string | null];
  do {
    const reply: Outcome = await unwrap<Outcome>(api.POST(path, { body: { ...filter, cursor } }));
    changed += reply.cancelled ?? reply.deleted ?? 0;
    cursor = reply.nextCursor;
  } while (cursor);
  toast(`${verb} ${count(changed, "job")}.`);
  emit("done");
}
</script>

<template>
  <div class="line">
    <button v-if="canCancel" class="button" @click="dialog = 'cancel'"><Ban />Cancel these</button>
    <button class="button" @click="dialog = 'delete'"><Trash2 />Delete these</button>
    <ConfirmDialog
      v-if="dialog === 'cancel'"
      title="Cancel these jobs?"
      answer="Cancel them"
      :action="() => changeAll('/api/jobs/cancel', 'Cancelled')"
      @close="dialog = undefined"
    >
      <p>The filters match {{ jobs }}. Those that are unfinished will stop, and can be retried.</p>
    </ConfirmDialog>
    <ConfirmDialog
      v-if="dialog === 'delete'"
      title="Delete these jobs?"
      answer="Delete for good"
      :action="() => changeAll('/api/jobs/delete', 'Deleted')"
      @close="dialog = undefined"
    >
      <p>
        The filters match {{ jobs }}, on all pages. They and their files will be removed for good,
        and their links will stop working.
      </p>
    </ConfirmDialog>
  </div>
</template>
