<script setup lang="ts">
import { ref } from "vue";
import { api, unwrap } from "../api/client";
import type { Account } from "../api/types";
import { moment } from "../format";
import CodeBlock from "../parts/CodeBlock.vue";
import ConfirmDialog from "../parts/ConfirmDialog.vue";
import { act } from "../parts/toasts";
import { ofAccount } from "./limits";

const OVERLAPS = {
  "Not at all": 0,
  "For an hour": 3600,
  "For a day": 86_400,
  "For a week": 604_800,
};

const props = defineProps<{ account: Account }>();
const shown = ref<{ secret: string; overlapEndsAt: string | null }>();
const isAsking = ref(false);
const overlapSeconds = ref(86_400);

async function show() {
  shown.value = await unwrap(
    api.GET("/api/accounts/{name}/webhook-secret", ofAccount(props.account)),
  );
}

async function rotate() {
  const request = { ...ofAccount(props.account), body: { overlapSeconds: overlapSeconds.value } };
  shown.value = await unwrap(api.POST("/api/accounts/{name}/webhook-secret/rotate", request));
}
</script>

<template>
  <section class="card panel">
    <h2>Webhook secret</h2>
    <p class="muted">It signs the webhooks of this account's jobs.</p>
    <CodeBlock v-if="shown" :text="shown.secret" label="the webhook secret" />
    <p v-if="shown?.overlapEndsAt" class="muted small">
      The old secret signs too until {{ moment(shown.overlapEndsAt) }}.
    </p>
    <div class="line">
      <button v-if="!shown" class="button" @click="act(show)">Show</button>
      <button class="button" @click="isAsking = true">Rotate</button>
    </div>
    <ConfirmDialog
      v-if="isAsking"
      title="Make a new secret?"
      answer="Rotate it"
      :action="rotate"
      @close="isAsking = false"
    >
      <p>Give the receivers the new secret before the old one stops signing.</p>
      <label class="line">
        The old secret signs too
        <select v-model="overlapSeconds" class="field">
          <option v-for="(seconds, name) in OVERLAPS" :key="name" :value="seconds">
            {{ name }}
          </option>
        </select>
      </label>
    </ConfirmDialog>
  </section>
</template>
