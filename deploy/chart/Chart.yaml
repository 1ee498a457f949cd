apiVersion: v2
name: placelog
description: A Kubernetes scheduler that can prove why.
type: application
version: 0.4.0
appVersion: 0.4.0
