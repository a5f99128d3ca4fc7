<!-- Makes an account, or changes the one that it is given. -->
<script setup lang="ts">
import { reactive, ref } from "vue";
import { api, messageOf, unwrap } from "../api/client";
import type { Account } from "../api/types";
import NoticeBox from "../parts/NoticeBox.vue";
import { LIMIT_NAMES, LIMITS, ofAccount, type Limit } from "./limits";

const props = defineProps<{ account?: Account }>();
const emit = defineEmits<{ saved: [account: Account] }>();

const name = ref(props.account?.name ?? "");
const weight = ref(props.account?.weight ?? 1);
const limits = reactive<Partial<Record<Limit, number | "">>>({});
for (const limit of LIMIT_NAMES) {
  const value = props.account?.[limit];
  limits[limit] = typeof value === "number" ? value / LIMITS[limit].unit : "";
}
const isBusy = ref(false);
const problem = ref("");

async function save() {
  const settings: Partial<Record<Limit, number | null>> = {};
  for (const limit of LIMIT_NAMES) {
    const value = limits[limit];
    settings[limit] = typeof value === "number" ? Math.round(value * LIMITS[limit].unit) : null;
  }
  const { account } = props;
  const body = { ...settings, weight: weight.value, name: name.value };
  [isBusy.value, problem.value] = [true, ""];
  try {
    const change = { ...body, name: name.value === account?.name ? undefined : name.value };
    const saved = account
      ? await unwrap(api.PATCH("/api/accounts/{name}", { ...ofAccount(account), body: change }))
      : await unwrap(api.POST("/api/accounts", { body }));
    emit("saved", saved);
  } catch (error) {
    problem.value = messageOf(error);
  }
  isBusy.value = false;
}
</script>

<template>
  <form class="tight" @submit.prevent="save">
    <div class="fields">
      <label>
        Name
        <input
          v-model.trim="name"
          class="field"
          maxlength="200"
          :pattern="name === account?.name ? undefined : '[^.\\/][^\\/]*'"
          title="It has no slash, and does not begin with a dot."
          required
        />
      </label>
      <label>
        Weight
        <input
          v-model.number="weight"
          class="field"
          type="number"
          min="0.001"
          max="1000"
          step="any"
          required
        />
      </label>
      <label v-for="({ label, unit }, limit) in LIMITS" :key="limit">
        {{ label }}
        <input
          v-model.number="limits[limit]"
          class="field"
          type="number"
          :min="unit > 1 ? 0 : 1"
          :step="unit > 1 ? 'any' : 1"
          placeholder="No limit"
        />
      </label>
    </div>
    <p class="muted small">
      Busy accounts share the slots by weight. A lower limit stops and removes nothing.
    </p>
    <NoticeBox v-if="problem" tone="bad" role="alert">{{ problem }}</NoticeBox>
    <div>
      <button class="button primary" :disabled="isBusy">{{ account ? "Save" : "Create" }}</button>
    </div>
  </form>
</template>

<style scoped>
.fields {
  display: grid;
  grid-template-columns: repeat(auto-fill, minmax(min(100%, 9rem), 1fr));
  gap: 0.75rem;
}

label {
  display: grid;
  gap: 0.25rem;
}

input {
  width: 100%;
}
</style>
