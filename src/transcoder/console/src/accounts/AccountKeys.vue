<script setup lang="ts">
import { Plus } from "@lucide/vue";
import { ref } from "vue";
import { api, unwrap } from "../api/client";
import { access, signIn } from "../api/key";
import { useReading } from "../api/reading";
import type { Account, Key } from "../api/types";
import { dotted, moment } from "../format";
import CodeBlock from "../parts/CodeBlock.vue";
import ConfirmDialog from "../parts/ConfirmDialog.vue";
import LoadingState from "../parts/LoadingState.vue";
import NoticeBox from "../parts/NoticeBox.vue";
import { act } from "../parts/toasts";
import { ofAccount } from "./limits";

const SCOPES: Key["scopes"] = ["read", "submit", "metrics", "worker", "admin"];

const props = defineProps<{ account: Account }>();
const name = ref("");
// The first key closes the service to everyone else, so this page must be able to go on with it.
const scopes = ref<Key["scopes"]>(access.key ? ["read", "submit"] : ["admin"]);
const made = ref<{ name: string; key: string }>();
const doomed = ref<Key>();

const { data, error, reread } = useReading(() =>
  unwrap(api.GET("/api/accounts/{name}/keys", ofAccount(props.account))),
);

async function create() {
  const body = { name: name.value || undefined, scopes: scopes.value };
  made.value = await unwrap(
    api.POST("/api/accounts/{name}/keys", { ...ofAccount(props.account), body }),
  );
  if (!access.key) signIn(made.value.key, false);
  name.value = "";
  await reread();
}

async function revoke(key: Key) {
  const params = { path: { name: props.account.id, key: key.id } };
  await api.DELETE("/api/accounts/{name}/keys/{key}", { params });
  await reread();
}
</script>

<template>
  <section class="card panel">
    <h2>Keys</h2>
    <LoadingState v-if="!data" what="the keys" :error="error" @retry="reread" />
    <ul v-else-if="data.items.length" class="rows" aria-label="Keys">
      <li v-for="key in data.items" :key="key.id" class="spread">
        <div>
          <p class="line">
            <strong
              ><bdi>{{ key.name }}</bdi></strong
            >
            <code>{{ key.hint }}…</code>
          </p>
          <p class="muted small">
            {{ dotted(key.scopes.join(", "), `made ${moment(key.createdAt)}`) }}
          </p>
        </div>
        <span v-if="key.revokedAt" class="tag" data-tone="plain">Revoked</span>
        <button v-else class="button" :aria-label="`Revoke ${key.name}`" @click="doomed = key">
          Revoke
        </button>
      </li>
    </ul>
    <p v-else class="muted">It has no key yet.</p>

    <div v-if="made" class="tight">
      <NoticeBox tone="warn" role="status">
        Copy the key <bdi>{{ made.name }}</bdi> now. It is not shown again.
      </NoticeBox>
      <CodeBlock :text="made.key" label="the new key" />
    </div>
    <form class="tight" @submit.prevent="act(create)">
      <p v-if="!access.key" class="muted small">
        Once there is a key, every caller needs one. So the first is an admin's, and this page signs
        in with it.
      </p>
      <div class="line" role="group" aria-label="Scopes">
        <label v-for="scope in SCOPES" :key="scope" class="line scope">
          <input v-model="scopes" type="checkbox" :value="scope" :disabled="!access.key" />
          {{ scope }}
        </label>
      </div>
      <div class="line">
        <input
          v-model.trim="name"
          class="field"
          maxlength="200"
          aria-label="The new key's name"
          placeholder="Name (optional)"
        />
        <button class="button" :disabled="!scopes.length"><Plus />New key</button>
      </div>
    </form>

    <ConfirmDialog
      v-if="doomed"
      title="Revoke this key?"
      answer="Revoke it"
      :action="() => revoke(doomed!)"
      @close="doomed = undefined"
    >
      <p>
        <bdi>{{ doomed.name }}</bdi> and its upload URLs stop working at once. Its jobs and links
        stay with the account.
      </p>
    </ConfirmDialog>
  </section>
</template>

<style scoped>
.scope {
  gap: 0.3rem;
  margin-right: 0.5rem;
}
</style>
