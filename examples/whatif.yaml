# Try: placelog whatif ask examples/whatif.yaml --from examples/shop.yaml --nodes 4x4cpu,16Gi,zones=2
questions:
  - name: Is there room for more of the web tier?
    replicas: {workload: shop/Deployment/web}

  - name: Can node-1 be drained once another like it has come?
    changes:
      - add_nodes: {like: node-1}
    drain: {nodes: [node-1]}

  - name: What should be bought for a batch job?
    changes:
      - apply:
          - apiVersion: batch/v1
            kind: Job
            metadata: {name: report, namespace: shop}
            spec:
              parallelism: 8
              template:
                spec:
                  containers:
                    - name: report
                      image: example.com/report:1
                      resources: {requests: {cpu: 3, memory: 8Gi}}
    scale_up:
      groups:
        - {name: small, max: 10, cost: 0.2, size: "4cpu,16Gi", labels: {topology.kubernetes.io/zone: zone-a}}
        - {name: large, max: 10, cost: 0.7, size: "16cpu,64Gi", labels: {topology.kubernetes.io/zone: zone-a}}
