<script setup lang="ts">
import { useTemplateRef } from "vue";
import { capitalised } from "../format";
import FormProblem from "../parts/FormProblem.vue";
import { useSubmit } from "../parts/forms";
import type { Look } from "./edits";

const SHAPES = {
  "": "As it is",
  "16:9": "Wide, 16:9",
  "1:1": "Square, 1:1",
  "4:5": "Portrait, 4:5",
  "9:16": "Vertical, 9:16",
};
const POSITIONS = ["top-left", "top-right", "bottom-left", "bottom-right", "center"];

const look = defineModel<Look>({ required: true });
const logo = defineModel<{ file: File; image: ImageBitmap }>("logo");
const picker = useTemplateRef("picker");

function clear() {
  logo.value = undefined;
  if (picker.value) picker.value.value = "";
}

const { submit: choose, problem } = useSubmit(async () => {
  const file = picker.value?.files?.[0];
  const image = file && (await createImageBitmap(file).catch(() => undefined));
  if (image) return (logo.value = { file, image });
  clear();
  if (file) throw new Error(`${file.name} is not a PNG, JPEG or WebP image.`);
});
</script>

<template>
  <div class="fields">
    <label>
      Shape
      <select v-model="look.aspect" class="field">
        <option v-for="(name, aspect) in SHAPES" :key="aspect" :value="aspect">{{ name }}</option>
      </select>
    </label>
    <label v-if="look.aspect">
      Fit
      <select v-model="look.fit" class="field">
        <option value="cover">Crop to fill</option>
        <option value="contain">Add bars</option>
      </select>
    </label>
  </div>
  <div class="fields">
    <label>
      Logo
      <input ref="picker" type="file" accept="image/png,image/jpeg,image/webp" @change="choose" />
    </label>
  </div>
  <FormProblem :problem="problem" />
  <div v-if="logo" class="fields">
    <label>
      Size, {{ Math.round(100 * look.width) }}%
      <input v-model.number="look.width" type="range" min="0.05" max="0.5" step="0.01" />
    </label>
    <label>
      Opacity, {{ Math.round(100 * look.opacity) }}%
      <input v-model.number="look.opacity" type="range" min="0.1" max="1" step="0.05" />
    </label>
    <label>
      Position
      <select v-model="look.position" class="field">
        <option v-for="position in POSITIONS" :key="position" :value="position">
          {{ capitalised(position.replace("-", " ")) }}
        </option>
      </select>
    </label>
    <button type="button" class="button" @click="clear">Remove the logo</button>
  </div>
</template>

<style scoped>
button {
  align-self: end;
}
</style>
