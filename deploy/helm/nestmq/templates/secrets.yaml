{{- /* Nothing is generated, since `helm template` would make it anew each time. */}}
{{- if not .Values.auth.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "nestmq.authSecret" . }}
  labels: {{- include "nestmq.labels" . | nindent 4 }}
data:
  username: {{ b64enc .Values.auth.username | quote }}
  password: {{ required "set auth.password or auth.existingSecret" .Values.auth.password | b64enc | quote }}
{{- end }}
{{- if and .Values.cluster.enabled (not .Values.cluster.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "nestmq.clusterSecret" . }}
  labels: {{- include "nestmq.labels" . | nindent 4 }}
data:
  url: {{ required "set cluster.url or cluster.existingSecret" .Values.cluster.url | b64enc | quote }}
  secret: {{ required "set cluster.secret or cluster.existingSecret" .Values.cluster.secret | b64enc | quote }}
  {{- with .Values.cluster.previousSecret }}
  previousSecret: {{ b64enc . | quote }}
  {{- end }}
{{- else if and (not .Values.cluster.enabled) (or .Values.cluster.url .Values.cluster.existingSecret) }}
{{- fail "a database is given, but cluster.enabled is false" }}
{{- end }}
