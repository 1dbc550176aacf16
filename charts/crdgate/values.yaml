# No image is published: docs/deploying.md says how to build one.
image:
  repository: crdgate
  tag: "" # the chart's appVersion
  digest: "" # wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: [] # [{name: registry}]

# The service's settings, as in docs/service.md. They go into a ConfigMap, so secrets are refused here.
settings: {}

# Keys of existing Secrets, each as {name: SECRET, key: KEY}. They are mounted as files.
#   database_url, broker_url: with both, the service is scaled out
#   broker_ca, signing_key
#   login: client_secret, ca
#   forges.NAME: token, webhook_secret, private_key, ca, ssh_key, ssh_known_hosts
secrets: {}

# The organisation's policy: files by name, or a ConfigMap of your own.
policy:
  files: {}
  existingConfigMap: ""

# The one pod's volume. It is not made when there is a database_url.
persistence:
  enabled: true
  size: 10Gi
  storageClass: ""
  existingClaim: ""

# When not scaled out, this pod does the checking too.
web:
  replicas: 1
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 4, cpuPercent: 75}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 3Gi}

# Only when scaled out.
worker:
  replicas: 1
  autoscaling: {enabled: false, minReplicas: 1, maxReplicas: 8, cpuPercent: 75}
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 3Gi}

# Only when scaled out: a drain takes one web pod and one worker at a time.
disruptionBudget:
  enabled: true

# Only with a database_url: a hook Job that migrates before any pod is replaced.
migrations:
  enabled: true

service:
  type: ClusterIP
  port: 8080
  annotations: {}

ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

httpRoute:
  enabled: false
  host: ""
  parentRefs: [] # [{name: public, namespace: gateways}]

networkPolicy:
  enabled: false
  from: [] # the peers that may reach the web pods; empty: any
  egress: [] # the rules for the way out, to which DNS is added; empty: anywhere

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# Sends this cluster's CRDs, schemas and admission policies to the service, on a schedule.
snapshot:
  enabled: false
  only: false # install nothing else, as in a cluster where the service does not run
  name: ""
  url: "" # this release's Service
  token: {} # {name: SECRET, key: KEY}
  schedule: "17 * * * *"
  params: [] # what admission policies take as params: [{apiGroups: [""], resources: [configmaps]}]
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

serviceAccount:
  annotations: {}

# For every pod. Set the three ids to null where the platform assigns them.
runAs: {user: 65532, group: 65532, fsGroup: 65532}
terminationGracePeriodSeconds: 30
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
