import { ref } from "vue";

export const now = ref(Date.now());
export const isVisible = ref(!document.hidden);

setInterval(() => (now.value = Date.now()), 1000);
document.addEventListener("visibilitychange", () => (isVisible.value = !document.hidden));
