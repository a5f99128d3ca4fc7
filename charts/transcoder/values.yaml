# docs/kubernetes.md explains these.

image:
  # Required: where you pushed the image.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: the name of a Secret that holds TRANSCODER_DATABASE_URL, TRANSCODER_REDIS_URL and
# TRANSCODER_API_KEY. Each of its other keys, such as AWS_SECRET_ACCESS_KEY, is a variable too.
secret: ""

# Required: one of the two.
storage:
  # s3://bucket/prefix
  url: ""
  # The name of a PersistentVolumeClaim. The API mounts it, and workers go through the API.
  claim: ""

# Variables for every pod, such as `TRANSCODER_KEEP_SOURCES_SECONDS: 86400`.
env: {}
# A ServiceAccount that exists, for a cloud role. Pods get no token for Kubernetes' own API.
serviceAccount: ""
# For every pod: a presets file, fonts, certificates or a speech model.
volumes: []
volumeMounts: []

service:
  type: ClusterIP
  port: 8000

api:
  # With storage.claim, more than one needs a ReadWriteMany volume.
  replicas: 1
  env: {}
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  # Unless autoscaling is enabled.
  replicas: 1
  # How many tasks a pod runs at once.
  slots: 4
  # How long a stopping pod may go on with its tasks. It exits as soon as they end.
  drainSeconds: 3600
  # The source of the volume for the files of running tasks. An emptyDir, if empty.
  scratch: {}
  env: {}
  resources:
    requests: {cpu: 4, memory: 8Gi}
    # FFmpeg's threads follow the limit on processors.
    limits: {cpu: 4, memory: 8Gi}
  runtimeClassName: ""
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Needs KEDA.
autoscaling:
  enabled: false
  minReplicas: 0
  maxReplicas: 10
  pollingSeconds: 10
  # How long the last worker stays after the last task.
  cooldownSeconds: 300
  # The entry of the Secret with which KEDA reads /metrics. A key with the scope `metrics` will do.
  secretKey: TRANSCODER_API_KEY
