# For `placelog webhook` behind the Service placelog-webhook in the namespace placelog.
# Each clientConfig also needs caBundle: the certificate's authority, as PEM in base64.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: placelog
webhooks:
  - name: limits.placelog.io
    clientConfig:
      service: {namespace: placelog, name: placelog-webhook, path: /limits}
    rules: &new-pods
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, placelog]}
    matchConditions:
      - name: ours
        expression: object.spec.schedulerName in ["my-scheduler"]
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
  - name: opted-in.placelog.io
    clientConfig:
      service: {namespace: placelog, name: placelog-webhook, path: /opted-in}
    rules: *new-pods
    namespaceSelector:
      matchLabels:
        placelog.io/schedule: "true"
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, placelog]}
    matchConditions:
      - name: unassigned
        expression: object.spec.schedulerName == "default-scheduler"
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
