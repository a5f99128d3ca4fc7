{{- $component := list . "worker" }}
{{- $worker := .Values.worker }}
{{- $env := dict "TRANSCODER_WORKERS" $worker.slots "TRANSCODER_HEALTH_PORT" 8000 "TRANSCODER_DRAIN_SECONDS" $worker.drainSeconds "TRANSCODER_STORAGE_URL" (.Values.storage.url | default (include "transcoder.url" .)) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "transcoder.name" . }}-worker
  labels: {{- include "transcoder.labels" $component | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ $worker.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "transcoder.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "transcoder.labels" $component | nindent 8 }}
      annotations: {{ toJson $worker.podAnnotations }}
    spec:
      # After the drain, a worker needs a few seconds to hand its unfinished tasks back.
      terminationGracePeriodSeconds: {{ add $worker.drainSeconds 15 }}
      {{- include "transcoder.pod" (dict "root" . "name" "worker" "args" (list "worker") "own" $worker "env" $env) | nindent 6 }}
          {{- include "transcoder.probes" . | nindent 10 }}
