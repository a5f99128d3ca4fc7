<script setup lang="ts">
import { onMounted, ref, useTemplateRef } from "vue";
import { messageOf, send } from "./api/client";
import { access, signIn } from "./api/key";
import NoticeBox from "./parts/NoticeBox.vue";
import { useTitle } from "./title";

const field = useTemplateRef("field");
const typed = ref("");
const remember = ref(false);
const isChecking = ref(false);
const problem = ref(access.wasRefused ? "Your key is no longer accepted. Enter another." : "");

useTitle(() => "Sign in");
onMounted(() => field.value?.focus());

async function check() {
  const key = typed.value.trim().replace(/^Bearer\s+/i, "");
  if (!/^[ -~]+$/.test(key)) {
    problem.value = "That is not a key: a key has only ASCII characters. Copy it again.";
    return;
  }
  isChecking.value = true;
  try {
    await send(new Request("/api/presets"), { key });
    signIn(key, remember.value);
  } catch (error) {
    problem.value = messageOf(error);
  } finally {
    isChecking.value = false;
  }
}
</script>

<template>
  <form class="card panel" @submit.prevent="check">
    <h1>Sign in</h1>
    <p class="muted">
      This service needs a key. Whoever runs it can make one with
      <code>transcoder keys create</code>.
    </p>
    <NoticeBox v-if="problem" tone="bad" role="alert">{{ problem }}</NoticeBox>
    <label class="tight">
      <strong>API key</strong>
      <input
        ref="field"
        v-model="typed"
        class="field"
        type="password"
        autocomplete="current-password"
        required
      />
    </label>
    <label class="line"><input v-model="remember" type="checkbox" />Remember on this device</label>
    <button class="button primary" :disabled="isChecking">Sign in</button>
  </form>
</template>

<style scoped>
form {
  width: min(100%, 25rem);
  margin: 8vh auto 0;
  padding: 1.75rem;
}
</style>
