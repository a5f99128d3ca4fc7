/** `api/console.py` serves the page at each of these paths. */

import { createRouter, createWebHistory } from "vue-router";
import JobsPage from "./jobs/JobsPage.vue";
import JobPage from "./job/JobPage.vue";
import OperationsPage from "./operations/OperationsPage.vue";
import { keepPlaces, scrollBehavior } from "./scroll";
import UploadPage from "./upload/UploadPage.vue";

export const router = createRouter({
  history: createWebHistory(),
  routes: [
    { path: "/", component: UploadPage },
    { path: "/jobs", component: JobsPage },
    { path: "/jobs/:id", component: JobPage, props: true },
    { path: "/operations", component: OperationsPage },
    { path: "/usage", component: () => import("./usage/UsagePage.vue") },
    { path: "/accounts", component: () => import("./accounts/AccountsPage.vue") },
    { path: "/accounts/:id", component: () => import("./accounts/AccountPage.vue"), props: true },
  ],
  scrollBehavior,
});

keepPlaces(router);
