{{- if (.Values.scaler).enabled }}
{{- $it := list . (eq .Values.size "full" | ternary "scaler" "run") }}
{{- $namespace := include "placelog.placeholderNamespace" . }}
{{- if not .Values.scaler.namespace }}{{ include "placelog.restrictedNamespace" $namespace }}{{ end }}
{{- include "placelog.roleIn" (list $it "placeholders" $namespace (include "placelog.rules.placeholders" .)) }}
{{- if not (.Values.config.scaleUp).priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "placelog.clusterNameOf" (list . "placeholder") }}
value: -10 # the lowest for which Cluster Autoscaler adds a node
preemptionPolicy: Never
description: Pods that only ask the autoscaler for a node.
{{- end }}
{{- end }}
