# Rendered from deploy/chart by `python -m deploy.render`. See docs/start/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: placelog
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: placelog
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: run
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: run
  policyTypes: [Ingress]
  ingress:
    - from:
      - namespaceSelector: {}
      ports:
      - port: 9090
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "placelog"
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: run
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: placelog
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: run
data:
  config.yaml: |
    schedulerName: default-scheduler
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: placelog-shadow
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: run
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: placelog.placelog
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: run
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, services, replicationcontrollers, persistentvolumeclaims, persistentvolumes, limitranges, resourcequotas]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: [replicasets, statefulsets, deployments, daemonsets]
    verbs: [list, watch]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: ["storage.k8s.io"]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: ["scheduling.x-k8s.io"]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: ["scheduling.volcano.sh"]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: ["scheduling.k8s.io"]
    resources: [podgroups, priorityclasses]
    verbs: [list, watch]
  - apiGroups: ["resource.k8s.io"]
    resources: [resourceclaims, resourceclaimtemplates, resourceslices, deviceclasses, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: ["node.k8s.io"]
    resources: [runtimeclasses]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: placelog.placelog
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: run
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: placelog.placelog}
subjects:
  - {kind: ServiceAccount, name: "placelog", namespace: "placelog"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placelog
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: run
spec:
  replicas: 1
  revisionHistoryLimit: 3
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: run
  template:
    metadata:
      labels:
        app.kubernetes.io/name: placelog
        app.kubernetes.io/instance: "placelog"
        app.kubernetes.io/component: run
    spec:
      serviceAccountName: "placelog"
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        runAsGroup: 65532
        runAsUser: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: placelog
          image: "placelog:0.4.0"
          imagePullPolicy: IfNotPresent
          args: [run, --config=/etc/placelog/config/config.yaml]
          env:
            - {"name":"PLACELOG_CLUSTER","value":"default"}
            - {"name":"PLACELOG_LOG_LEVEL","value":"info"}
            - {"name":"PLACELOG_LOG_FORMAT","value":"json"}
            - {"name":"PLACELOG_IDENTITY","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}
            - {"name":"PLACELOG_LEASE_NAMESPACE","valueFrom":{"fieldRef":{"fieldPath":"metadata.namespace"}}}
            - {"name":"PLACELOG_METRICS_HOST","valueFrom":{"fieldRef":{"fieldPath":"status.podIP"}}}
            - {"name":"PLACELOG_METRICS_PORT","value":"9090"}
            - {"name":"PLACELOG_RETAIN","value":"30d"}
            - {"name":"PLACELOG_SHADOW","value":"true"}
            - {"name":"PLACELOG_DATA_DIR","value":"/data"}
            - {"name":"PLACELOG_API_PORT","value":"8080"}
          ports:
            - {name: metrics, containerPort: 9090}
            - {name: api, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: HTTP}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 3Gi
            requests:
              cpu: 500m
              memory: 1Gi
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/placelog/config, readOnly: true}
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
        - name: data
          persistentVolumeClaim:
            claimName: placelog-shadow
        - name: config
          configMap:
            name: placelog
