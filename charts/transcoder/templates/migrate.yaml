{{- $component := list . "migrate" }}
# `serve` would migrate too. As a hook, a migration that fails stops an upgrade before any pod is
# replaced, and a long one is not cut off by a probe.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "transcoder.name" . }}-migrate
  labels: {{- include "transcoder.labels" $component | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "transcoder.labels" $component | nindent 8 }}
      annotations: {{ toJson .Values.api.podAnnotations }}
    spec:
      restartPolicy: Never
      {{- include "transcoder.pod" (dict "root" . "name" "migrate" "args" (list "migrate") "own" .Values.api "env" dict) | nindent 6 }}
