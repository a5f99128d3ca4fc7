<script setup lang="ts">
import { ChevronLeft, ChevronRight } from "@lucide/vue";
import { computed } from "vue";
import { useRoute, useRouter } from "vue-router";
import RecognisedPage from "./RecognisedPage.vue";

const props = defineProps<{ pages: number[]; folder: string }>();
const route = useRoute();
const router = useRouter();

const page = computed({
  get: () => props.pages.find((n) => n === Number(route.query.page)) ?? props.pages[0] ?? 1,
  set: (page) => router.replace({ query: { page } }),
});
const neighbour = (by: number) => props.pages[props.pages.indexOf(page.value) + by];
const turn = (by: number) => (page.value = neighbour(by) ?? page.value);
</script>

<template>
  <section class="card panel">
    <div class="spread">
      <h2>Pages</h2>
      <div v-if="pages.length > 1" class="line">
        <button
          class="button icon"
          aria-label="Previous page"
          :disabled="!neighbour(-1)"
          @click="turn(-1)"
        >
          <ChevronLeft />
        </button>
        <select v-model="page" class="field" aria-label="Page">
          <option v-for="number in pages" :key="number" :value="number">Page {{ number }}</option>
        </select>
        <button
          class="button icon"
          aria-label="Next page"
          :disabled="!neighbour(1)"
          @click="turn(1)"
        >
          <ChevronRight />
        </button>
      </div>
    </div>
    <!-- A new one for each page: an img shows its last image until the next has loaded. -->
    <RecognisedPage :key="page" :page="page" :folder="folder" />
  </section>
</template>
