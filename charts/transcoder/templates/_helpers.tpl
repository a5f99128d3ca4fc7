{{/* Short enough for every suffix, and for the name that KEDA gives its autoscaler. */}}
{{- define "transcoder.name" -}}
{{- contains "transcoder" .Release.Name | ternary .Release.Name (print .Release.Name "-transcoder") | trunc 47 | trimSuffix "-" -}}
{{- end }}

{{/* This and the next take a list: the root context, and the component's name. */}}
{{- define "transcoder.selector" -}}
app.kubernetes.io/name: transcoder
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "transcoder.labels" -}}
{{ include "transcoder.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/*
A pod's spec. It ends inside the container, so that the caller can add probes.
Takes root, name, args, the component's values as `own`, `env`, `volumes` and `volumeMounts`.
*/}}
{{- define "transcoder.pod" -}}
{{- $values := .root.Values -}}
{{- $secret := required "Set `secret` to the name of the Secret that holds the URLs and the key." $values.secret -}}
{{- $given := mergeOverwrite (dict) $values.env .own.env -}}
{{- range $name, $_ := .env }}
{{- if hasKey $given $name }}{{ fail (printf "The chart sets %s from its own values: take it out of `env`." $name) }}{{ end }}
{{- end -}}
# A Service named transcoder would otherwise set TRANSCODER_PORT=tcp://...
enableServiceLinks: false
automountServiceAccountToken: false
{{- with $values.serviceAccount }}
serviceAccountName: {{ . }}
{{- end }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . }}
  {{- end }}
{{- end }}
{{- range $field := list "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.own $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
volumes:
  - {{ merge (dict "name" "scratch") (.own.scratch | default (dict "emptyDir" dict)) | toJson }}
  - {name: cache, emptyDir: {}}
  - {name: tmp, emptyDir: {}}
  {{- range concat (.volumes | default list) $values.volumes }}
  - {{ toJson . }}
  {{- end }}
containers:
  - name: {{ .name }}
    image: "{{ required "Set `image.repository` to where you pushed the image." $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
    imagePullPolicy: {{ $values.image.pullPolicy }}
    args: {{ toJson .args }}
    envFrom:
      - secretRef: {name: {{ $secret | quote }}}
    env:
      # Named, so that a missing one stops the pod, which would start a database of its own.
      {{- range list "TRANSCODER_DATABASE_URL" "TRANSCODER_REDIS_URL" "TRANSCODER_API_KEY" }}
      - name: {{ . }}
        valueFrom: {secretKeyRef: {name: {{ $secret | quote }}, key: {{ . }}}}
      {{- end }}
      {{- range $name, $value := merge $given .env }}
      - name: {{ $name | quote }}
        {{- /* Through JSON, since Helm would print a million as 1e+06. */}}
        value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
      {{- end }}
    resources: {{ toJson .own.resources }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: scratch, mountPath: /data}
      - {name: cache, mountPath: /opt/transcoder/cache}
      - {name: tmp, mountPath: /tmp}
      {{- range concat (.volumeMounts | default list) $values.volumeMounts }}
      - {{ toJson . }}
      {{- end }}
{{- end }}

{{/* /healthz is 503 while Postgres or storage is down. A restart would not mend that. */}}
{{- define "transcoder.probes" -}}
ports:
  - {name: http, containerPort: 8000}
startupProbe:
  exec: {command: [/opt/transcoder/healthcheck, --any-status]}
  periodSeconds: 2
  timeoutSeconds: 10
  failureThreshold: 150
livenessProbe:
  exec: {command: [/opt/transcoder/healthcheck, --any-status]}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{- define "transcoder.url" -}}
http://{{ include "transcoder.name" . }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}
{{- end }}
