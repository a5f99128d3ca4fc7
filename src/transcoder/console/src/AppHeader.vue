<script setup lang="ts">
import { LogOut, Moon, Sun } from "@lucide/vue";
import { computed } from "vue";
import { useRoute } from "vue-router";
import { followCaller, isAdmin } from "./api/caller";
import { access, signOut } from "./api/key";
import { switchTheme, theme } from "./theme";
import { unfinished } from "./upload/uploads";

const PAGES = { "/": "Upload", "/jobs": "Jobs", "/operations": "Operations", "/usage": "Usage" };
const route = useRoute();
const pages = computed(() => (isAdmin.value ? { ...PAGES, "/accounts": "Accounts" } : PAGES));

followCaller();
</script>

<template>
  <header>
    <RouterLink class="brand" to="/"><img src="./logo.svg" alt="" />Transcoder</RouterLink>
    <nav class="tabs" aria-label="Pages">
      <template v-if="!access.mustSignIn">
        <RouterLink
          v-for="(name, path) in pages"
          :key="path"
          :to="path"
          :class="{ current: route.path.split('/')[1] === path.slice(1) }"
        >
          {{ name }}
          <span v-if="path === '/' && unfinished.length" class="figures">
            ({{ unfinished.length }})
          </span>
        </RouterLink>
      </template>
      <a href="/docs" target="_blank">API</a>
    </nav>
    <div class="line">
      <button
        class="button quiet icon"
        :aria-label="`Switch to the ${theme === 'dark' ? 'light' : 'dark'} theme`"
        @click="switchTheme"
      >
        <component :is="theme === 'dark' ? Sun : Moon" />
      </button>
      <button v-if="access.key" class="button quiet" @click="signOut"><LogOut />Sign out</button>
    </div>
  </header>
</template>

<style scoped>
header {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 0.25rem 1.75rem;
  padding: 0.625rem max(clamp(1rem, 3vw, 1.5rem), 50% - 34.5rem);
  border-bottom: 1px solid var(--line);
  background: var(--surface);
}

.brand {
  display: flex;
  align-items: center;
  gap: 0.55rem;
  color: inherit;
  font-size: 1rem;
  font-weight: 650;
  letter-spacing: -0.01em;
  text-decoration: none;

  img {
    width: 1.625rem;
    height: 1.625rem;
  }
}

.line {
  margin-left: auto;
}

@media (width < 44rem) {
  nav {
    order: 1;
    width: 100%;
  }

  nav a {
    flex: auto;
    padding-inline: 0.25rem;
    font-size: 0.8125rem;
    text-align: center;
  }
}
</style>
