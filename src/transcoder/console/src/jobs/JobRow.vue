<script setup lang="ts">
import { computed } from "vue";
import type { Job } from "../api/types";
import { now } from "../clock";
import { ago, duration, moment, secondsBetween } from "../format";
import ProgressBar from "../parts/ProgressBar.vue";
import JobPoster from "./JobPoster.vue";
import StatusBadge from "./StatusBadge.vue";
import { activityOf, isFinal, nameOf, summaryOf } from "./wording";

const props = defineProps<{ job: Job }>();

// Computed, so that the clock redraws a row only when its words change.
const age = computed(() => ago(props.job.createdAt, now.value));
const note = computed(() => {
  const { job } = props;
  if (!isFinal(job)) return activityOf(job, now.value);
  if (job.status !== "COMPLETED" || !job.startedAt || !job.finishedAt) return job.failureReason;
  return `Took ${duration(secondsBetween(job.startedAt, job.finishedAt))}`;
});
</script>

<template>
  <li class="job" :data-anchor="job.createdAt">
    <JobPoster class="picture" :job="job" />
    <div class="what">
      <p class="names">
        <RouterLink class="clipped" :to="`/jobs/${job.id}`" :title="nameOf(job)">
          <bdi>{{ nameOf(job) }}</bdi>
        </RouterLink>
        <code v-if="job.filename && job.externalId" class="muted clipped">
          <span class="unseen">External id </span><bdi>{{ job.externalId }}</bdi>
        </code>
      </p>
      <p class="muted small clipped">
        {{ summaryOf(job) }} ·
        <time :datetime="job.createdAt" :title="moment(job.createdAt)">{{ age }}</time>
      </p>
    </div>
    <div v-if="note" class="doing small muted figures">
      <p class="clipped">{{ note }}</p>
      <template v-if="!isFinal(job) && job.startedAt">
        <span>{{ Math.floor(job.progress) }}%</span>
        <ProgressBar :percent="job.progress" label="Progress" :is-resting="!!job.waitingFor" />
      </template>
    </div>
    <StatusBadge class="status" :status="job.status" />
  </li>
</template>

<style scoped>
.job {
  position: relative;
  display: grid;
  grid-template: "picture what doing status" / 5rem 1fr 1fr 6.75rem;
  align-items: center;
  column-gap: 1rem;
  padding: 0.625rem 1rem;

  &:hover {
    background: color-mix(in srgb, var(--sunken) 55%, transparent);
  }
}

.names {
  display: flex;
  flex-wrap: wrap;
  align-items: baseline;
  column-gap: 0.6rem;
}

a {
  outline: none;
  color: inherit;
  font-weight: 550;
  text-decoration: none;

  /* The whole row is the link. */
  &::after {
    position: absolute;
    z-index: 1;
    inset: 0;
    border-radius: var(--radius);
    outline-offset: -2px;
    content: "";
  }

  &:focus-visible::after {
    outline: 2px solid var(--accent);
  }
}

.picture {
  grid-area: picture;
}

.what {
  grid-area: what;
}

.doing {
  display: grid;
  grid-area: doing;
  grid-template-columns: 1fr auto;
  gap: 0.3rem 0.5rem;

  .track {
    grid-column: span 2;
  }
}

.status {
  grid-area: status;
  justify-self: end;
}

@media (width < 48rem) {
  .job {
    grid-template: "picture what what" "doing doing status" / 4rem 1fr auto;
    align-items: start;
    column-gap: 0.75rem;
    padding-inline: 0.75rem;
  }

  .picture {
    margin-top: 0.2rem;
  }

  .doing,
  .status {
    margin-top: 0.4rem;
  }

  .doing p {
    white-space: normal;
  }
}
</style>
