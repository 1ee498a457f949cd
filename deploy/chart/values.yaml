# shadow: one pod that watches and records, with no right to write to the cluster.
# single: one pod that schedules, with SQLite on a volume.
# full:   the watcher, decider, binder and API, on your Kafka and Postgres.
size: single

# No image is published; docs/start/install.md has the command that builds it.
image:
  repository: placelog
  tag: "" # the chart's appVersion if empty
  digest: "" # sha256:..., in place of the tag
  pullPolicy: IfNotPresent
  pullSecrets: [] # names of Secrets

# Pods with this spec.schedulerName are placed. If empty: placelog, or default-scheduler for a shadow.
schedulerName: ""
# Keeps clusters that share a Kafka and a database apart.
cluster: default
# History older than this is pruned. Empty keeps all of it.
retain: 30d
# {name, key}: a Secret with an Ed25519 private key in PEM, with which the decider signs the history. No other pod mounts it.
signingKeySecret: {}
# In placelog's own format (docs/reference/config.md). A change is reread without a restart.
# Its extenders and load bring the rights to read that they need. If it holds a key or a password, it is kept in a Secret.
config: {}
# Secrets and ConfigMaps with the files that the config names, such as [{secret: {name: extender-tls}}].
configFiles:
  extenders: [] # mounted in /etc/placelog/extenders, in the binder
  load: [] # mounted in /etc/placelog/load, in the watcher

# Each adds rights to the binder, and the first three to the handover's kube-scheduler.
features:
  preemption: true # delete pods
  volumes: true # patch volumes and claims; without it, a pod whose claim waits for a node stays pending
  devices: true # write ResourceClaims; without it, a pod that claims devices is not bound
  groupStatus: true # write PodGroups' status, which for Volcano's means patching the object; its Jobs need it
  resizePods: false # patch pods/resize; config.defaultLimits needs it
  recreatePods: false # create any pod, which is close to being the cluster's administrator, and read our own Secrets
  gpus: false # patch nodes and pods; config.gpus needs it

# Gives new pods config.defaultLimits, and our scheduler's name in namespaces labelled placelog.io/schedule=true.
webhook:
  enabled: false
  tls: # by default Helm makes the certificate, and keeps it across upgrades
    certManager: false
    secret: "" # a kubernetes.io/tls Secret of your own
    ca: "" # its authority as PEM, if Helm cannot read ca.crt from it
  onlyFrom: [] # NetworkPolicy peers; empty admits any address

# Serves the config's policy to a stock kube-scheduler. One pod, with a claim of its own as in `storage`.
extender:
  enabled: false
  allPlugins: false
  tls: # by default Helm makes the serving and client certificates, and keeps them across upgrades
    certManager: false
    secret: "" # with tls.crt, tls.key, and the clients' authority in ca.crt
  onlyFrom: []

# Has the autoscaler add the nodes that the policy needs; config.scaleUp needs it.
scaler:
  enabled: false
  namespace: "" # an existing one for the placeholders; if empty, the chart makes NAMESPACE-placeholders

# Runs Simulators and Scenarios.
operator:
  enabled: false
  namespace: "" # an existing one for the sandboxes; if empty, the chart makes NAMESPACE-sandboxes
  everyNamespace: false # run each beside its Simulator instead, with the right to create any pod
  crdKubeconfigSecret: {} # {name, key}: keep the CRDs on that other API server
  allowImages: [] # patterns of the images that a Simulator may name

# Publishes decisions and their outcomes to the Kafka topic placelog.CLUSTER.decisions. For size full.
stream:
  enabled: false
  urlSecret: {} # {name, key}: another Kafka, or another user, than in `kafka`

# For size full. Give url or urlSecret. A URL that holds a password must come from a Secret.
kafka:
  url: ""
  urlSecret: {} # {name, key}
  files: [] # mounted in /etc/placelog/kafka, such as [{secret: {name: kafka-user}}, {configMap: {name: kafka-ca}}]
postgres:
  url: ""
  urlSecret: {}
  passwordSecret: {}
  readerUrlSecret: {} # for the API and the stream, which need only SELECT
  files: [] # mounted in /etc/placelog/postgres

# Of each service in size full, and of the webhook.
replicas: 2

# For sizes shadow and single. The claim outlives `helm uninstall`. It must not be a network file system.
storage:
  size: 10Gi
  className: ""
  existingClaim: ""

api:
  # tokens:       behind a Service; callers show a Kubernetes token, and see what their RBAC allows.
  # port-forward: on the pod's loopback, with no token and no rights; not for size full.
  # none:         not served.
  # If empty: tokens, or port-forward for a shadow.
  access: ""
  tlsSecret: "" # a kubernetes.io/tls Secret; read at the start
  listenAddress: 0.0.0.0 # "::" on an IPv6 cluster

# Publishes the API and the page. It needs api.access tokens.
ingress:
  enabled: false
  className: ""
  annotations: {}
  hosts: [] # such as [placelog.example.com]
  tls: [] # as in an Ingress, such as [{hosts: [placelog.example.com], secretName: placelog-tls}]

# A stock kube-scheduler under placelog's scheduler names, at zero replicas until it is active.
handover:
  install: true
  active: false # true starts it, and stops placelog from deciding and binding
  repository: registry.k8s.io/kube-scheduler # the tag is the cluster's version at the latest install or upgrade
  image: "" # with a tag or a digest, in place of that

# FlowSchemas, which give placelog the API server's priority levels that kube-scheduler has. A shadow gets none.
flowControl:
  enabled: true
  leasesLevel: leader-election
  schedulingLevel: workload-high # Bindings, evictions, and the watches of pods and nodes

# Volumes to mount in /plugins/NAME and put on PYTHONPATH, such as [{name: ours, configMap: {name: our-plugins}}].
plugins: []
# Modules that a replay or a what-if question may import, beside those that the config names.
pluginModules: []

logLevel: info
logFormat: json
extraEnv: [] # as in a container, such as HTTPS_PROXY; it replaces the chart's variables of the same name

# There are no CPU limits, as throttling a leader delays every pod.
resources:
  run: # the one pod of sizes shadow and single
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 3Gi}
  watcher:
    requests: {cpu: 200m, memory: 256Mi}
    limits: {memory: 1Gi}
  decider: # up to 1 GiB at 5,000 nodes
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 2Gi}
  binder:
    requests: {cpu: 200m, memory: 192Mi}
    limits: {memory: 512Mi}
  api: # it restores the decider's state to answer questions
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 3Gi}
  handover:
    requests: {cpu: 200m, memory: 256Mi}
  webhook:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 256Mi}
  extender: # a watcher and a decider
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 3Gi}
  scaler: # it holds the decider's state
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 2Gi}
  stream: # so does this
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 2Gi}
  operator:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}

# If empty, the chart makes a class just below the system's. A shadow gets none, so that it evicts nothing.
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {} # its podAntiAffinity replaces the chart's, which keeps replicas apart
podLabels: {}
podAnnotations: {}
# Each component has an account with its own rights: NAME for the one pod, and NAME-COMPONENT for the others.
serviceAccount:
  create: true
  name: "" # the Deployments' if empty
  annotations: {} # such as a cloud role for Kafka or Postgres
# Set these to null where the platform assigns ids, as OpenShift does.
podIds:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

networkPolicy:
  enabled: true
  # NetworkPolicy peers. The default is every pod of the cluster; an empty list admits none.
  metricsFrom: [{namespaceSelector: {}}]
  apiFrom: [{namespaceSelector: {}}]
  # If given, only DNS and these egress rules are allowed: cover the API server, Kafka and Postgres.
  egress: []
  # Added to those, for the binder to reach extenders and the watcher to reach Prometheus.
  extendersEgress: []
  loadEgress: []

# These need the Prometheus Operator.
monitoring:
  podMonitor: false
  rules: false
  dashboard: false # a ConfigMap for the sidecar of Grafana's chart
  labels: {} # by which your Prometheus selects them
