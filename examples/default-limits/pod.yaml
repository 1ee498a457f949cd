apiVersion: v1
kind: Pod
metadata:
  name: nginx
  labels:
    app: nginx
  annotations:
    example.com/team: web
spec:
  schedulerName: my-scheduler
  containers:
    - name: nginx
      image: nginx
