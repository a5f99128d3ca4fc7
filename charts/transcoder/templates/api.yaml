{{- $component := list . "api" }}
{{- $storage := .Values.storage }}
{{- if eq (empty $storage.url) (empty $storage.claim) }}
{{- fail "Set either `storage.url` to s3://bucket/prefix, or `storage.claim` to a PersistentVolumeClaim." }}
{{- end }}
{{- $env := dict "TRANSCODER_WORKERS" 0 "TRANSCODER_PORT" 8000 "TRANSCODER_STORAGE_URL" ($storage.url | default "/storage/files") }}
{{- $pod := dict "root" . "name" "api" "args" (list "serve") "own" .Values.api "env" $env }}
{{- with $storage.claim }}
{{- $_ := set $pod "volumes" (list (dict "name" "storage" "persistentVolumeClaim" (dict "claimName" .))) }}
{{- $_ := set $pod "volumeMounts" (list (dict "name" "storage" "mountPath" "/storage")) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "transcoder.name" . }}-api
  labels: {{- include "transcoder.labels" $component | nindent 4 }}
spec:
  replicas: {{ .Values.api.replicas }}
  strategy:
    {{- if and $storage.claim (le (int .Values.api.replicas) 1) }}
    # A ReadWriteOnce volume cannot join the new pod's node while the old pod has it.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {{- include "transcoder.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "transcoder.labels" $component | nindent 8 }}
      annotations: {{ toJson .Values.api.podAnnotations }}
    spec:
      terminationGracePeriodSeconds: 30
      {{- include "transcoder.pod" $pod | nindent 6 }}
          {{- include "transcoder.probes" . | nindent 10 }}
          lifecycle:
            # Requests still arrive until every node has taken the pod out of the Service.
            preStop: {exec: {command: [sleep, "5"]}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "transcoder.name" . }}
  labels: {{- include "transcoder.labels" $component | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "transcoder.selector" $component | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
{{- if gt (int .Values.api.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "transcoder.name" . }}-api
  labels: {{- include "transcoder.labels" $component | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "transcoder.selector" $component | nindent 6 }}
{{- end }}
