image:
  # No image is published. Build one from the Dockerfile, then load or push it.
  repository: berth
  # By default the chart's appVersion.
  tag: ""
  # If set, it decides which image runs, whatever the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by with warm caches.
replicas: 2
logLevel: info

# A KubeSchedulerConfiguration, as a map or as text (--set-file config=FILE). Without one there is one profile, berth.
# The chart fills in apiVersion, kind and the Lease's name and namespace.
config: null

# Plugin files, by name without ".py" (--set-file plugins.NAME=FILE). Their plugins are on in every profile.
plugins: {}

# A scheduler's name, such as default-scheduler. Berth then only judges that scheduler's binds, and can write nothing.
shadow: ""

resources:
  requests:
    cpu: 500m
    memory: 512Mi
  limits:
    memory: 2Gi

nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}

priorityClass:
  # The highest that a class outside the system's may have.
  value: 1000000000
  # An existing class to use instead of the chart's own.
  name: ""

rbac:
  # ClusterRole rules for plugins that watch or write other kinds.
  extraRules: []

flowSchema:
  # Puts Lease requests on the API server's leader-election priority level, apart from binds.
  enabled: true

podGroupCRD:
  # Leave this off if something else in the cluster installs the CRD. An uninstall keeps it.
  enabled: false

# These two need the Prometheus Operator's CRDs. Its Prometheus selects them by labels.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
alerts:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
