<!-- One page of a document: its image with each block outlined, beside the text. -->
<script setup lang="ts">
import { computed, ref, useTemplateRef } from "vue";
import { send } from "../api/client";
import { useReading } from "../api/reading";
import CopyButton from "../parts/CopyButton.vue";
import LoadingState from "../parts/LoadingState.vue";
import { pagePaths, type Block, type Page } from "./pages";

const props = defineProps<{ page: number; folder: string }>();
const text = useTemplateRef("text");
const pointed = ref<number>();
const image = ref<"loading" | "shown" | Error>("loading");

async function read(): Promise<Page> {
  return (await send(new Request(props.folder + pagePaths(props.page).blocks))).json();
}
const { data, error, reread } = useReading(read, { every: 3600 });

const wholeText = computed(() =>
  (data.value?.blocks ?? []).flatMap(({ content }) => content || []).join("\n\n"),
);
const imageError = computed(() => (image.value instanceof Error ? image.value : undefined));
const failImage = () => (image.value = new Error("It did not arrive."));

function box({ coordinate: [left, top, right, bottom] }: Block) {
  return { x: left, y: top, width: right - left, height: bottom - top };
}

function reveal(index: number) {
  text.value?.querySelectorAll("li")[index]?.scrollIntoView({ block: "nearest" });
}
</script>

<template>
  <div class="pair" @pointerleave="pointed = undefined">
    <div class="sheet">
      <LoadingState
        v-if="image !== 'shown'"
        what="the page's image"
        :error="imageError"
        :style="{ aspectRatio: data && `${data.width} / ${data.height}` }"
        @retry="image = 'loading'"
      />
      <img
        v-if="!imageError"
        v-show="image === 'shown'"
        :src="folder + pagePaths(page).picture"
        :alt="`Page ${page}`"
        @load="image = 'shown'"
        @error="failImage"
      />
      <svg
        v-if="data && image === 'shown'"
        :viewBox="`0 0 ${data.width} ${data.height}`"
        aria-hidden="true"
      >
        <rect
          v-for="(block, index) in data.blocks"
          :key="index"
          v-bind="box(block)"
          :class="{ pointed: index === pointed, figure: block.is_image_block }"
          @pointerenter="pointed = index"
          @click="reveal(index)"
        />
      </svg>
    </div>
    <div class="tight">
      <div class="spread">
        <h3>Text</h3>
        <CopyButton v-if="wholeText" :text="wholeText" label="the page's text" has-caption />
      </div>
      <div ref="text" class="text" tabindex="0" role="group" aria-label="Recognised text">
        <LoadingState v-if="!data" what="the page's text" :error="error" @retry="reread" />
        <ol v-else-if="data.blocks.length">
          <li
            v-for="(block, index) in data.blocks"
            :key="index"
            :class="{ pointed: index === pointed }"
            @pointerenter="pointed = index"
          >
            <div class="spread">
              <span class="muted small">{{ index + 1 }} · {{ block.label.replace("_", " ") }}</span>
              <!-- Its text has a tab between cells, which is what a spreadsheet takes. -->
              <CopyButton v-if="block.rows" :text="block.content" label="the table" />
            </div>
            <table v-if="block.rows" class="figures" dir="auto">
              <tbody>
                <tr v-for="(cells, row) in block.rows" :key="row">
                  <td v-for="(cell, column) in cells" :key="column">{{ cell }}</td>
                </tr>
              </tbody>
            </table>
            <p v-else-if="!block.is_image_block" dir="auto">{{ block.content }}</p>
            <p v-else-if="block.labels" class="muted" dir="auto">{{ block.labels.join(", ") }}</p>
          </li>
        </ol>
        <p v-else class="muted">Nothing was found on this page.</p>
      </div>
    </div>
  </div>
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

table {
  border-collapse: collapse;
  overflow-wrap: normal; /* A wide table scrolls, and its numbers stay whole. */
}

td {
  padding: 0.25rem 0.6rem;
  border: 1px solid var(--line-strong);
  vertical-align: top;
}
</style>
