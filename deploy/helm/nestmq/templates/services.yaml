apiVersion: v1
kind: Service
metadata:
  name: {{ include "nestmq.name" . }}
  labels: {{- include "nestmq.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "nestmq.selector" . | nindent 4 }}
  ports:
    {{- range $name, $port := omit .Values.ports "cluster" }}
    {{- if $port }}
    - { name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }} }
    {{- end }}
    {{- end }}
---
# This gives each pod its name in DNS. Nodes have to reach one that is joining or draining, and so is not ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "nestmq.name" . }}-nodes
  labels: {{- include "nestmq.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "nestmq.selector" . | nindent 4 }}
  ports:
    - { name: management, port: {{ .Values.ports.management }} }
    {{- if .Values.cluster.enabled }}
    - { name: cluster, port: {{ .Values.ports.cluster }} }
    {{- end }}
