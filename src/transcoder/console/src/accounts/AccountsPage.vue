<script setup lang="ts">
import { ChevronRight, Plus, Users } from "@lucide/vue";
import { computed, ref } from "vue";
import { useRoute, useRouter } from "vue-router";
import { api, unwrap } from "../api/client";
import { useReading } from "../api/reading";
import { dotted } from "../format";
import EmptyState from "../parts/EmptyState.vue";
import LoadingState from "../parts/LoadingState.vue";
import ModalDialog from "../parts/ModalDialog.vue";
import StaleNotice from "../parts/StaleNotice.vue";
import { useTitle } from "../title";
import AccountForm from "./AccountForm.vue";
import { limitsOf } from "./limits";

const route = useRoute();
const router = useRouter();
const isCreating = ref(false);
const wanted = ref("");
const cursor = computed(() => [route.query.after].flat()[0] || undefined);

const { data, error, reread } = useReading(
  () => unwrap(api.GET("/api/accounts", { params: { query: { cursor: cursor.value } } })),
  { subject: cursor },
);

const open = (name: string) => router.push(`/accounts/${encodeURIComponent(name)}`);

useTitle(() => "Accounts");
</script>

<template>
  <div class="stack">
    <div class="spread">
      <h1>Accounts</h1>
      <div class="line">
        <form v-if="cursor || data?.nextCursor" @submit.prevent="open(wanted)">
          <input
            v-model.trim="wanted"
            class="field"
            aria-label="Open by name"
            placeholder="Open by name"
            required
          />
        </form>
        <button class="button primary" @click="isCreating = true"><Plus />New account</button>
      </div>
    </div>
    <StaleNotice v-if="data" :error="error" @retry="reread" />
    <div class="card panel">
      <LoadingState v-if="!data" what="the accounts" :error="error" @retry="reread" />
      <ul v-else-if="data.items.length" class="rows" aria-label="Accounts">
        <li v-for="account in data.items" :key="account.id" class="spread">
          <RouterLink :to="`/accounts/${account.id}`">
            <bdi>{{ account.name }}</bdi>
          </RouterLink>
          <span class="muted small">
            {{ dotted(`weight ${account.weight}`, ...limitsOf(account)) }}
          </span>
        </li>
      </ul>
      <EmptyState v-else :icon="Users" title="No accounts here">
        To serve several customers, give each an account: it has its own keys, jobs, limits and
        usage.
      </EmptyState>
    </div>
    <div v-if="data?.nextCursor">
      <RouterLink class="button" :to="{ query: { after: data.nextCursor } }">
        More<ChevronRight />
      </RouterLink>
    </div>
    <ModalDialog v-if="isCreating" title="New account" @close="isCreating = false">
      <AccountForm @saved="open($event.id)" />
    </ModalDialog>
  </div>
</template>
