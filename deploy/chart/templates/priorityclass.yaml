{{- if include "placelog.makesPriorityClass" . -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "placelog.clusterNameOf" (list . "run") }}
value: 1000000000
description: For placelog's own pods, so that the pods they place cannot crowd them out.
{{- end }}
