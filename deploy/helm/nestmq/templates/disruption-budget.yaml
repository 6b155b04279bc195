{{- if .Values.cluster.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "nestmq.name" . }}
  labels: {{- include "nestmq.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "nestmq.selector" . | nindent 6 }}
{{- end }}
