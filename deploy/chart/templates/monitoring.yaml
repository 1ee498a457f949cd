{{- define "placelog.monitoringMetadata" -}}
name: {{ include "placelog.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- merge (dict "app.kubernetes.io/name" "placelog") .Values.monitoring.labels | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "placelog.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: placelog
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  podMetricsEndpoints:
    - {port: metrics, interval: 15s}
    {{- if and (.Values.scaler).enabled (ne .Values.size "full") }}
    - {port: scaler-metrics, interval: 15s}
    {{- end }}
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "placelog.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "placelog.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict "app.kubernetes.io/name" "placelog" "grafana_dashboard" "1") .Values.monitoring.labels | toYaml | nindent 4 }}
data:
  placelog.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
