# Rendered from deploy/chart by `python -m deploy.render`. See docs/start/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: placelog
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: placelog.placelog
value: 1000000000
description: For placelog's own pods, so that the pods they place cannot crowd them out.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: placelog-watcher
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: watcher
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: watcher
  policyTypes: [Ingress]
  ingress:
    - from:
      - namespaceSelector: {}
      ports:
      - port: 9090
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: placelog-decider
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: decider
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: decider
  policyTypes: [Ingress]
  ingress:
    - from:
      - namespaceSelector: {}
      ports:
      - port: 9090
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: placelog-binder
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: binder
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: binder
  policyTypes: [Ingress]
  ingress:
    - from:
      - namespaceSelector: {}
      ports:
      - port: 9090
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: placelog-api
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: api
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: api
  policyTypes: [Ingress]
  ingress:
    - from:
      - namespaceSelector: {}
      ports:
      - port: 8080
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: placelog-handover
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: handover
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: handover
  policyTypes: [Ingress]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: placelog-watcher
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: watcher
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: watcher
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: placelog-decider
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: decider
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: decider
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: placelog-binder
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: binder
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: binder
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: placelog-api
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: api
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: api
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "placelog-watcher"
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: watcher
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "placelog-decider"
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: decider
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "placelog-binder"
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: binder
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "placelog-api"
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: api
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "placelog-handover"
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: handover
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: placelog-decider
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: decider
data:
  config.yaml: |
    schedulerName: placelog
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: placelog-handover
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: handover
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    enableProfiling: false
    leaderElection:
      leaderElect: true
      resourceName: placelog-handover
      resourceNamespace: "placelog"
    profiles:
      - schedulerName: "placelog"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: placelog-watcher.placelog
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: watcher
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
kind: ClusterRole
metadata:
  name: placelog-binder.placelog
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: binder
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, patch, update, create, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update, patch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [get]}
  - {apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io], resources: [podgroups], verbs: [get]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, patch]}
  - {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io], resources: [podgroups/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: placelog-api.placelog
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: api
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: placelog-handover.placelog
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: handover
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
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, patch, update, create, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update, patch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [get]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [update]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: placelog-watcher.placelog
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: watcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: placelog-watcher.placelog}
subjects:
  - {kind: ServiceAccount, name: "placelog-watcher", namespace: "placelog"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: placelog-binder.placelog
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: binder
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: placelog-binder.placelog}
subjects:
  - {kind: ServiceAccount, name: "placelog-binder", namespace: "placelog"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: placelog-api.placelog
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: api
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: placelog-api.placelog}
subjects:
  - {kind: ServiceAccount, name: "placelog-api", namespace: "placelog"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: placelog-handover.placelog
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: handover
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: placelog-handover.placelog}
subjects:
  - {kind: ServiceAccount, name: "placelog-handover", namespace: "placelog"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: placelog-watcher
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: watcher
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: placelog-decider
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: decider
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: placelog-binder
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: binder
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: placelog-handover
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: handover
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [placelog-handover], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: placelog-watcher
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: watcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: placelog-watcher}
subjects:
  - {kind: ServiceAccount, name: "placelog-watcher", namespace: "placelog"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: placelog-decider
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: decider
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: placelog-decider}
subjects:
  - {kind: ServiceAccount, name: "placelog-decider", namespace: "placelog"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: placelog-binder
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: binder
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: placelog-binder}
subjects:
  - {kind: ServiceAccount, name: "placelog-binder", namespace: "placelog"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: placelog-handover
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: handover
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: placelog-handover}
subjects:
  - {kind: ServiceAccount, name: "placelog-handover", namespace: "placelog"}
---
apiVersion: v1
kind: Service
metadata:
  name: placelog-api
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: api
spec:
  selector:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: api
  ports:
    - {name: api, port: 8080, targetPort: api, appProtocol: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placelog-watcher
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: watcher
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: watcher
  template:
    metadata:
      labels:
        app.kubernetes.io/name: placelog
        app.kubernetes.io/instance: "placelog"
        app.kubernetes.io/component: watcher
    spec:
      serviceAccountName: "placelog-watcher"
      automountServiceAccountToken: true
      enableServiceLinks: false
      priorityClassName: placelog.placelog
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        runAsGroup: 65532
        runAsUser: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: watcher
                  app.kubernetes.io/instance: placelog
                  app.kubernetes.io/name: placelog
              matchLabelKeys:
              - pod-template-hash
              topologyKey: kubernetes.io/hostname
            weight: 100
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: watcher
                  app.kubernetes.io/instance: placelog
                  app.kubernetes.io/name: placelog
              matchLabelKeys:
              - pod-template-hash
              topologyKey: topology.kubernetes.io/zone
            weight: 50
      containers:
        - name: placelog
          image: "placelog:0.4.0"
          imagePullPolicy: IfNotPresent
          args: [watcher]
          env:
            - {"name":"PLACELOG_CLUSTER","value":"default"}
            - {"name":"PLACELOG_LOG_LEVEL","value":"info"}
            - {"name":"PLACELOG_LOG_FORMAT","value":"json"}
            - {"name":"PLACELOG_IDENTITY","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}
            - {"name":"PLACELOG_LEASE_NAMESPACE","valueFrom":{"fieldRef":{"fieldPath":"metadata.namespace"}}}
            - {"name":"PLACELOG_METRICS_HOST","valueFrom":{"fieldRef":{"fieldPath":"status.podIP"}}}
            - {"name":"PLACELOG_METRICS_PORT","value":"9090"}
            - {"name":"PLACELOG_DB","valueFrom":{"secretKeyRef":{"key":"postgres","name":"placelog-stores"}}}
            - {"name":"PLACELOG_LOG","valueFrom":{"secretKeyRef":{"key":"kafka","name":"placelog-stores"}}}
          ports:
            - {name: metrics, containerPort: 9090}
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
              memory: 1Gi
            requests:
              cpu: 200m
              memory: 256Mi
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placelog-decider
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: decider
    placelog.io/places-pods: "true"
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: decider
  template:
    metadata:
      labels:
        app.kubernetes.io/name: placelog
        app.kubernetes.io/instance: "placelog"
        app.kubernetes.io/component: decider
    spec:
      serviceAccountName: "placelog-decider"
      automountServiceAccountToken: true
      enableServiceLinks: false
      priorityClassName: placelog.placelog
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        runAsGroup: 65532
        runAsUser: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: decider
                  app.kubernetes.io/instance: placelog
                  app.kubernetes.io/name: placelog
              matchLabelKeys:
              - pod-template-hash
              topologyKey: kubernetes.io/hostname
            weight: 100
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: decider
                  app.kubernetes.io/instance: placelog
                  app.kubernetes.io/name: placelog
              matchLabelKeys:
              - pod-template-hash
              topologyKey: topology.kubernetes.io/zone
            weight: 50
      containers:
        - name: placelog
          image: "placelog:0.4.0"
          imagePullPolicy: IfNotPresent
          args: [decider, --config=/etc/placelog/config/config.yaml]
          env:
            - {"name":"PLACELOG_CLUSTER","value":"default"}
            - {"name":"PLACELOG_LOG_LEVEL","value":"info"}
            - {"name":"PLACELOG_LOG_FORMAT","value":"json"}
            - {"name":"PLACELOG_IDENTITY","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}
            - {"name":"PLACELOG_LEASE_NAMESPACE","valueFrom":{"fieldRef":{"fieldPath":"metadata.namespace"}}}
            - {"name":"PLACELOG_METRICS_HOST","valueFrom":{"fieldRef":{"fieldPath":"status.podIP"}}}
            - {"name":"PLACELOG_METRICS_PORT","value":"9090"}
            - {"name":"PLACELOG_RETAIN","value":"30d"}
            - {"name":"PLACELOG_DB","valueFrom":{"secretKeyRef":{"key":"postgres","name":"placelog-stores"}}}
            - {"name":"PLACELOG_LOG","valueFrom":{"secretKeyRef":{"key":"kafka","name":"placelog-stores"}}}
          ports:
            - {name: metrics, containerPort: 9090}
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
              memory: 2Gi
            requests:
              cpu: 500m
              memory: 1Gi
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/placelog/config, readOnly: true}
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
        - name: config
          configMap:
            name: placelog-decider
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placelog-binder
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: binder
    placelog.io/places-pods: "true"
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: binder
  template:
    metadata:
      labels:
        app.kubernetes.io/name: placelog
        app.kubernetes.io/instance: "placelog"
        app.kubernetes.io/component: binder
    spec:
      serviceAccountName: "placelog-binder"
      automountServiceAccountToken: true
      enableServiceLinks: false
      priorityClassName: placelog.placelog
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        runAsGroup: 65532
        runAsUser: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: binder
                  app.kubernetes.io/instance: placelog
                  app.kubernetes.io/name: placelog
              matchLabelKeys:
              - pod-template-hash
              topologyKey: kubernetes.io/hostname
            weight: 100
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: binder
                  app.kubernetes.io/instance: placelog
                  app.kubernetes.io/name: placelog
              matchLabelKeys:
              - pod-template-hash
              topologyKey: topology.kubernetes.io/zone
            weight: 50
      containers:
        - name: placelog
          image: "placelog:0.4.0"
          imagePullPolicy: IfNotPresent
          args: [binder]
          env:
            - {"name":"PLACELOG_CLUSTER","value":"default"}
            - {"name":"PLACELOG_LOG_LEVEL","value":"info"}
            - {"name":"PLACELOG_LOG_FORMAT","value":"json"}
            - {"name":"PLACELOG_IDENTITY","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}
            - {"name":"PLACELOG_LEASE_NAMESPACE","valueFrom":{"fieldRef":{"fieldPath":"metadata.namespace"}}}
            - {"name":"PLACELOG_METRICS_HOST","valueFrom":{"fieldRef":{"fieldPath":"status.podIP"}}}
            - {"name":"PLACELOG_METRICS_PORT","value":"9090"}
            - {"name":"PLACELOG_DB","valueFrom":{"secretKeyRef":{"key":"postgres","name":"placelog-stores"}}}
            - {"name":"PLACELOG_LOG","valueFrom":{"secretKeyRef":{"key":"kafka","name":"placelog-stores"}}}
          ports:
            - {name: metrics, containerPort: 9090}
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
              memory: 512Mi
            requests:
              cpu: 200m
              memory: 192Mi
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placelog-api
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: api
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: api
  template:
    metadata:
      labels:
        app.kubernetes.io/name: placelog
        app.kubernetes.io/instance: "placelog"
        app.kubernetes.io/component: api
    spec:
      serviceAccountName: "placelog-api"
      automountServiceAccountToken: true
      enableServiceLinks: false
      priorityClassName: placelog.placelog
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        runAsGroup: 65532
        runAsUser: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: api
                  app.kubernetes.io/instance: placelog
                  app.kubernetes.io/name: placelog
              matchLabelKeys:
              - pod-template-hash
              topologyKey: kubernetes.io/hostname
            weight: 100
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: api
                  app.kubernetes.io/instance: placelog
                  app.kubernetes.io/name: placelog
              matchLabelKeys:
              - pod-template-hash
              topologyKey: topology.kubernetes.io/zone
            weight: 50
      containers:
        - name: placelog
          image: "placelog:0.4.0"
          imagePullPolicy: IfNotPresent
          args: [api]
          env:
            - {"name":"PLACELOG_CLUSTER","value":"default"}
            - {"name":"PLACELOG_LOG_LEVEL","value":"info"}
            - {"name":"PLACELOG_LOG_FORMAT","value":"json"}
            - {"name":"PLACELOG_DB","valueFrom":{"secretKeyRef":{"key":"postgres","name":"placelog-stores"}}}
            - {"name":"PLACELOG_API_PORT","value":"8080"}
            - {"name":"PLACELOG_API_HOST","value":"0.0.0.0"}
            - {"name":"PLACELOG_API_AUTH","value":"true"}
          ports:
            - {name: api, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTP}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: HTTP}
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
              cpu: 100m
              memory: 512Mi
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 1Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placelog-handover
  namespace: "placelog"
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: handover
spec:
  replicas: 0
  revisionHistoryLimit: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: "placelog"
      app.kubernetes.io/component: handover
  template:
    metadata:
      labels:
        app.kubernetes.io/name: placelog
        app.kubernetes.io/instance: "placelog"
        app.kubernetes.io/component: handover
      annotations:
        placelog.io/config-digest: "29351a11ce6caf5bb058321aa42d801f443b8566c8e6ce463f8eb761c4f335e6"
    spec:
      serviceAccountName: "placelog-handover"
      automountServiceAccountToken: true
      enableServiceLinks: false
      priorityClassName: placelog.placelog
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
        - name: kube-scheduler
          image: "registry.k8s.io/kube-scheduler:v1.34.3"
          command: [kube-scheduler]
          args:
            - --config=/etc/handover/config.yaml
            - --bind-address=0.0.0.0
            - --secure-port=10259
            - --authentication-skip-lookup=true
          ports:
            - {name: probes, containerPort: 10259}
          startupProbe:
            httpGet: {path: /healthz, port: probes, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: probes, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 200m
              memory: 256Mi
          volumeMounts:
            - {name: config, mountPath: /etc/handover, readOnly: true}
      volumes:
        - {name: config, configMap: {name: placelog-handover}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: placelog-leases.placelog
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: leases
spec:
  priorityLevelConfiguration:
    name: "leader-election"
  matchingPrecedence: 1000 # ahead of the schema service-accounts, at 9000
  distinguisherMethod: {type: ByUser}
  rules:
    - resourceRules:
        - {"apiGroups":["coordination.k8s.io"],"namespaces":["placelog"],"resources":["leases"],"verbs":["*"]}
      subjects:
        - kind: ServiceAccount
          serviceAccount: {name: "placelog-watcher", namespace: "placelog"}
        - kind: ServiceAccount
          serviceAccount: {name: "placelog-decider", namespace: "placelog"}
        - kind: ServiceAccount
          serviceAccount: {name: "placelog-binder", namespace: "placelog"}
        - kind: ServiceAccount
          serviceAccount: {name: "placelog-handover", namespace: "placelog"}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: placelog-scheduling.placelog
  labels:
    app.kubernetes.io/name: placelog
    app.kubernetes.io/instance: "placelog"
    app.kubernetes.io/component: scheduling
spec:
  priorityLevelConfiguration:
    name: "workload-high"
  matchingPrecedence: 1000 # ahead of the schema service-accounts, at 9000
  distinguisherMethod: {type: ByUser}
  rules:
    - resourceRules:
        - {"apiGroups":[""],"clusterScope":true,"namespaces":["*"],"resources":["*"],"verbs":["*"]}
      subjects:
        - kind: ServiceAccount
          serviceAccount: {name: "placelog-watcher", namespace: "placelog"}
        - kind: ServiceAccount
          serviceAccount: {name: "placelog-decider", namespace: "placelog"}
        - kind: ServiceAccount
          serviceAccount: {name: "placelog-binder", namespace: "placelog"}
        - kind: ServiceAccount
          serviceAccount: {name: "placelog-handover", namespace: "placelog"}
