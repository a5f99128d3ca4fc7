<script setup lang="ts">
import { Check, Download } from "@lucide/vue";
import { computed } from "vue";
import { savedAs, type Files } from "../api/files";
import { needsZip, resultOf, type Output } from "../api/results";
import type { Job } from "../api/types";
import { bytes } from "../format";
import CodeBlock from "../parts/CodeBlock.vue";
import { outputLines } from "./tracks";

const props = defineProps<{ job: Job; files: Files }>();
const outputs = computed(() => resultOf(props.job).outputs);

function download(output: Output) {
  const { path } = output;
  return needsZip(output)
    ? { href: props.files.zip, download: savedAs(props.job, ".zip"), title: "Download the ZIP" }
    : {
        href: props.files.folder + path,
        download: savedAs(props.job, `-${path.replaceAll("/", "-")}`),
        title: `Download ${path}`,
      };
}
</script>

<template>
  <section v-if="!job.resultsRemovedAt" class="card panel">
    <h2>{{ outputs.length ? "Outputs" : "Result" }}</h2>
    <ul v-if="outputs.length" class="rows">
      <li v-for="output in outputs" :key="output.path">
        <div>
          <p class="line">
            <strong>{{ output.path }}</strong>
            <span class="muted">{{ bytes(output.totalBytes) }}</span>
          </p>
          <p v-for="line in outputLines(output)" :key="line" class="muted small">{{ line }}</p>
          <p v-if="Array.isArray(output.checks)" class="checks small" data-tone="good">
            <Check />Checked: {{ output.checks.join(", ") }}
          </p>
        </div>
        <a class="button icon" v-bind="download(output)" :aria-label="download(output).title">
          <Download />
        </a>
      </li>
    </ul>
    <CodeBlock v-else :text="JSON.stringify(job.result, null, 2)" label="the result" />
  </section>
</template>

<style scoped>
li {
  display: flex;
  align-items: center;
  justify-content: space-between;
  gap: 1rem;
}

.checks {
  display: flex;
  gap: 0.3rem;
  margin-top: 0.2rem;
  color: var(--ink);

  .lucide {
    margin-top: 0.17em;
  }
}
</style>
