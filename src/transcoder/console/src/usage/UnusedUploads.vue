<script setup lang="ts">
import { ref } from "vue";
import { api, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import { bytes, dotted, moment } from "../format";
import ConfirmDialog from "../parts/ConfirmDialog.vue";

const props = defineProps<{ account?: string }>();
const doomed = ref<{ id: string; filename: string | null }>();

const { data, reread } = useReading(
  () => unwrap(api.GET("/api/uploads", { params: { query: { account: props.account } } })),
  { subject: () => props.account },
);

async function remove(id: string) {
  await api.DELETE("/api/uploads/{id}", {
    params: { path: { id }, header: { "Tus-Resumable": "1.0.0" } },
  });
  await reread();
}
</script>

<template>
  <section v-if="data?.items.length" class="card panel">
    <div>
      <h2>Uploads that no job uses</h2>
      <p class="muted small">Each counts as stored at its whole length, until it expires.</p>
    </div>
    <ul class="rows">
      <li v-for="upload in data.items" :key="upload.id" class="spread">
        <div>
          <bdi>{{ upload.filename ?? upload.id }}</bdi>
          <p class="muted small">
            {{
              dotted(
                `${bytes(upload.received)} of ${bytes(upload.length)}`,
                upload.account,
                `expires ${moment(upload.expiresAt)}`,
              )
            }}
          </p>
        </div>
        <button class="button" @click="doomed = upload">Remove</button>
      </li>
    </ul>
    <p v-if="data.nextCursor" class="muted small">
      There are more. <code>transcoder uploads list</code> shows all.
    </p>
    <ConfirmDialog
      v-if="doomed"
      title="Remove this upload?"
      answer="Remove it"
      :action="() => remove(doomed!.id)"
      @close="doomed = undefined"
    >
      <p>
        <bdi>{{ doomed.filename ?? doomed.id }}</bdi> will have to be sent again from the start.
      </p>
    </ConfirmDialog>
  </section>
</template>
