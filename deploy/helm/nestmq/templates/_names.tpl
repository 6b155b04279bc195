{{/* A StatefulSet's name may have 52 characters, since its pods' labels add a hash to it. */}}
{{- define "nestmq.name" -}}
{{- $name := ternary .Release.Name (printf "%s-nestmq" .Release.Name) (contains "nestmq" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "nestmq.selector" -}}
app.kubernetes.io/name: nestmq
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nestmq.labels" -}}
{{ include "nestmq.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "nestmq.authSecret" -}}
{{ .Values.auth.existingSecret | default (printf "%s-auth" (include "nestmq.name" .)) }}
{{- end }}

{{- define "nestmq.clusterSecret" -}}
{{ .Values.cluster.existingSecret | default (printf "%s-cluster" (include "nestmq.name" .)) }}
{{- end }}
