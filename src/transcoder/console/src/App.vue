<script setup lang="ts">
import { useTemplateRef, watch } from "vue";
import { useRoute } from "vue-router";
import { access } from "./api/key";
import { outage, reconnectNow, stayConnected } from "./api/live";
import AppHeader from "./AppHeader.vue";
import NoticeBox from "./parts/NoticeBox.vue";
import ToastList from "./parts/ToastList.vue";
import SignIn from "./SignIn.vue";
import DropOverlay from "./upload/DropOverlay.vue";

const route = useRoute();
const main = useTemplateRef("main");

stayConnected();

// As after a real page load, the keyboard and a screen reader start again at the top.
watch(
  () => route.matched[0],
  (_, previous) => previous && main.value?.focus({ preventScroll: true }),
);
</script>

<template>
  <a class="skip button" href="#main" @click.prevent="main?.focus()">Skip to content</a>
  <AppHeader />
  <main id="main" ref="main" class="stack" tabindex="-1">
    <SignIn v-if="access.mustSignIn" />
    <template v-else>
      <NoticeBox v-if="outage" tone="warn" title="Reconnecting…" role="status">
        {{ outage }} What you see may be out of date, and will catch up by itself.
        <template #action><button class="button" @click="reconnectNow">Try now</button></template>
      </NoticeBox>
      <RouterView :key="route.path" />
      <DropOverlay />
    </template>
  </main>
  <ToastList />
</template>

<style scoped>
main {
  max-width: 72rem;
  margin: auto;
  padding: clamp(1.25rem, 3vw, 2rem) clamp(1rem, 3vw, 1.5rem) 4rem;
  outline: none;
}

.skip {
  position: absolute;
  top: 0.6rem;
  left: 0.6rem;

  &:not(:focus) {
    translate: 0 -4rem;
  }
}
</style>
