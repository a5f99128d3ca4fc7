{{- if .Values.autoscaling.enabled }}
{{- $name := print (include "transcoder.name" .) "-worker" }}
{{- $labels := include "transcoder.labels" (list . "worker") }}
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  secretTargetRef:
    - parameter: token
      name: {{ .Values.secret | quote }}
      key: {{ .Values.autoscaling.secretKey | quote }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ .Values.autoscaling.minReplicas }}
  maxReplicaCount: {{ .Values.autoscaling.maxReplicas }}
  pollingInterval: {{ .Values.autoscaling.pollingSeconds }}
  cooldownPeriod: {{ .Values.autoscaling.cooldownSeconds }}
  triggers:
    # Every API pod reports the whole installation, so KEDA asks one, and needs no Prometheus.
    - type: metrics-api
      metricType: AverageValue
      authenticationRef: {name: {{ $name }}}
      metadata:
        url: {{ include "transcoder.url" . }}/metrics
        format: prometheus
        valueLocation: transcoder_slots_wanted
        targetValue: {{ .Values.worker.slots | quote }}
        authMode: bearer
{{- end }}
