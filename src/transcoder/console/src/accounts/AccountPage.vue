<script setup lang="ts">
import { Merge, Trash2 } from "@lucide/vue";
import { ref } from "vue";
import { useRouter } from "vue-router";
import { api, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import type { Account } from "../api/types";
import ConfirmDialog from "../parts/ConfirmDialog.vue";
import LoadingState from "../parts/LoadingState.vue";
import { toast } from "../parts/toasts";
import { useTitle } from "../title";
import AccountForm from "./AccountForm.vue";
import AccountKeys from "./AccountKeys.vue";
import AccountSecret from "./AccountSecret.vue";
import { ofAccount } from "./limits";

const props = defineProps<{ id: string }>();
const router = useRouter();
const dialog = ref<"merge" | "remove">();
const into = ref("");
const deleteJobs = ref(false);

const {
  data: account,
  error,
  reread,
} = useReading(() => unwrap(api.GET("/api/accounts/{name}", ofAccount(props))));

function onSaved(saved: Account) {
  account.value = saved;
  toast("Saved.");
}

async function merge() {
  const request = { ...ofAccount(props), body: { into: into.value } };
  const kept = await unwrap(api.POST("/api/accounts/{name}/merge", request));
  await router.replace(`/accounts/${kept.id}`);
}

async function remove() {
  const params = { ...ofAccount(props).params, query: { deleteJobs: deleteJobs.value } };
  await api.DELETE("/api/accounts/{name}", { params });
  await router.replace("/accounts");
}

useTitle(() => account.value?.name ?? "Account");
</script>

<template>
  <div v-if="!account" class="card">
    <LoadingState what="the account" :error="error" @retry="reread" />
  </div>
  <div v-else class="stack">
    <div class="spread">
      <h1>
        <bdi>{{ account.name }}</bdi>
      </h1>
      <div class="line">
        <RouterLink class="button" :to="{ path: '/jobs', query: { account: account.name } }">
          Its jobs
        </RouterLink>
        <RouterLink class="button" :to="{ path: '/usage', query: { account: account.name } }">
          Its usage
        </RouterLink>
        <button class="button" @click="dialog = 'merge'"><Merge />Merge</button>
        <button class="button" @click="dialog = 'remove'"><Trash2 />Remove</button>
      </div>
    </div>
    <section class="card panel">
      <h2>Weight and limits</h2>
      <AccountForm :account="account" @saved="onSaved" />
    </section>
    <div class="pair">
      <AccountKeys :account="account" />
      <AccountSecret :account="account" />
    </div>

    <ConfirmDialog
      v-if="dialog === 'merge'"
      title="Merge this account?"
      answer="Merge for good"
      :action="merge"
      @close="dialog = undefined"
    >
      <p>
        Its jobs, uploads, links, keys and usage go to the other account, whose settings stay. The
        keys of each then see the jobs of both.
      </p>
      <label class="line">Merge into <input v-model.trim="into" class="field" required /></label>
    </ConfirmDialog>
    <ConfirmDialog
      v-if="dialog === 'remove'"
      title="Remove this account?"
      answer="Remove for good"
      :action="remove"
      @close="dialog = undefined"
    >
      <p>Its keys are revoked and its uploads are removed. Its usage stays.</p>
      <label class="line">
        <input v-model="deleteJobs" type="checkbox" />Delete its jobs and their files too
      </label>
    </ConfirmDialog>
  </div>
</template>
