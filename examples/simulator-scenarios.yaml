# The same steps for each of simulators.yaml. Only what is expected of them differs.
apiVersion: v1
kind: List
items:
- apiVersion: placelog.io/v1alpha1
  kind: Scenario
  metadata: {name: grow-spreading}
  spec:
    simulatorName: spreading
    operations: &grow
    - step: 1
      createOperation:
        object:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: web}
          spec:
            replicas: 4
            selector: {matchLabels: {app: web}}
            template:
              metadata: {labels: {app: web}}
              spec:
                containers:
                - {name: web, image: nginx, resources: {requests: {cpu: "1", memory: 1Gi}}}
    - step: 2
      patchOperation:
        typeMeta: {apiVersion: apps/v1, kind: Deployment}
        objectMeta: {name: web}
        patch: {spec: {replicas: 12}}
    - step: 2
      doneOperation: {}
    expectations:
    - {step: 1, workload: Deployment/web, nodeCount: 4}
    - {step: 2, workload: Deployment/web, nodeCount: 4}
- apiVersion: placelog.io/v1alpha1
  kind: Scenario
  metadata: {name: grow-packing}
  spec:
    simulatorName: packing
    operations: *grow
    expectations:
    - {step: 1, workload: Deployment/web, nodeCount: 1}
    - {step: 2, workload: Deployment/web, nodeCount: 2}
