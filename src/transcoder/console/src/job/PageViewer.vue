<script setup lang="ts">
import { ChevronLeft, ChevronRight } from "@lucide/vue";
import { computed, ref, useTemplateRef, watch } from "vue";
import { useRoute, useRouter } from "vue-router";
import { send } from "../api/client";
import { useReading } from "../api/reading";
import LoadingState from "../parts/LoadingState.vue";
import { pagePaths, type Block } from "./pages";

const props = defineProps<{ pages: number[]; folder: string }>();
const route = useRoute();
const router = useRouter();
const text = useTemplateRef("text");
const size = ref<string>();
const pointed = ref<number>();

const page = computed({
  get: () => props.pages.find((n) => n === Number(route.query.page)) ?? props.pages[0] ?? 1,
  set: (page) => router.replace({ query: { page } }),
});
const neighbour = (by: number) => props.pages[props.pages.indexOf(page.value) + by];
const turn = (by: number) => (page.value = neighbour(by) ?? page.value);

async function read(): Promise<Block[]> {
  const reply = await send(new Request(props.folder + pagePaths(page.value).blocks));
  return (await reply.json()).blocks;
}
const { data: blocks, error, reread } = useReading(read, { subject: page, every: 3600 });

watch(page, () => (blocks.value = size.value = pointed.value = undefined));

function measure(event: Event) {
  const { naturalWidth, naturalHeight } = event.target as HTMLImageElement;
  size.value = `0 0 ${naturalWidth} ${naturalHeight}`;
}

function box({ coordinate: [left, top, right, bottom] }: Block) {
  return { x: left, y: top, width: right - left, height: bottom - top };
}

function reveal(index: number) {
  text.value?.querySelectorAll("li")[index]?.scrollIntoView({ block: "nearest" });
}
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
    <div class="pair" @pointerleave="pointed = undefined">
      <div class="sheet">
        <img :src="folder + pagePaths(page).picture" :alt="`Page ${page}`" @load="measure" />
        <svg v-if="size" :viewBox="size" aria-hidden="true">
          <rect
            v-for="(block, index) in blocks"
            :key="index"
            v-bind="box(block)"
            :class="{ pointed: index === pointed, figure: block.is_image_block }"
            @pointerenter="pointed = index"
            @click="reveal(index)"
          />
        </svg>
      </div>
      <div ref="text" class="text" tabindex="0" role="group" aria-label="Recognised text">
        <LoadingState v-if="!blocks" what="the page's text" :error="error" @retry="reread" />
        <ol v-else-if="blocks.length">
          <li
            v-for="(block, index) in blocks"
            :key="index"
            :class="{ pointed: index === pointed }"
            @pointerenter="pointed = index"
          >
            <span class="muted small">{{ index + 1 }} · {{ block.label.replace("_", " ") }}</span>
            <p v-if="!block.is_image_block" dir="auto">{{ block.content }}</p>
            <p v-else-if="block.labels" class="muted" dir="auto">{{ block.labels.join(", ") }}</p>
          </li>
        </ol>
        <p v-else class="muted">Nothing was found on this page.</p>
      </div>
    </div>
  </section>
</template>

<style scoped>
.sheet {
  position: relative;
  align-self: start;
  overflow: hidden;
  border: 1px solid var(--line-strong);
  border-radius: 6px;

  img {
    display: block;
    width: 100%;
  }

  svg {
    position: absolute;
    inset: 0;
  }
}

/* Paper is white in both themes, so these colours do not change. */
rect {
  fill: #4f55dc;
  fill-opacity: 0.05;
  stroke: #4f55dc;
  stroke-opacity: 0.7;
  vector-effect: non-scaling-stroke;

  &.figure {
    fill: #c77700;
    stroke: #c77700;
  }

  &.pointed {
    fill-opacity: 0.18;
    stroke-width: 2;
  }
}

.text {
  max-height: 50rem;
  overflow: auto;
}

li {
  padding: 0.5rem 0.75rem;
  border-radius: 8px;

  &.pointed {
    background: color-mix(in srgb, var(--accent) 9%, transparent);
  }

  p {
    white-space: pre-line;
  }
}
</style>
