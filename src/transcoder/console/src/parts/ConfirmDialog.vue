<!-- Asks before something that cannot be undone. It stays open if the service refuses. -->
<script setup lang="ts">
import { ref } from "vue";
import { messageOf } from "../api/client";
import ModalDialog from "./ModalDialog.vue";
import NoticeBox from "./NoticeBox.vue";

const props = defineProps<{ title: string; answer: string; action: () => Promise<unknown> }>();
defineEmits<{ close: [] }>();
const isBusy = ref(false);
const problem = ref("");

async function confirm(close: () => void) {
  [isBusy.value, problem.value] = [true, ""];
  try {
    await props.action();
    close();
  } catch (error) {
    problem.value = messageOf(error);
  }
  isBusy.value = false;
}
</script>

<template>
  <ModalDialog v-slot="{ close }" :title="title" @close="$emit('close')">
    <form class="tight" @submit.prevent="confirm(close)">
      <slot />
      <NoticeBox v-if="problem" tone="bad" role="alert">{{ problem }}</NoticeBox>
      <div class="line answers">
        <button type="button" class="button" autofocus @click="close">Go back</button>
        <button class="button danger" :disabled="isBusy">{{ answer }}</button>
      </div>
    </form>
  </ModalDialog>
</template>

<style scoped>
.answers {
  justify-content: end;
}
</style>
