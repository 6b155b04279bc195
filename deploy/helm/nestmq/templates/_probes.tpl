{{/* The kubelet has no client certificate. Where one is required, it asks through the command line's own port. */}}
{{- define "nestmq.probes" -}}
{{- $scheme := ternary "HTTPS" "HTTP" .Values.tls.http }}
{{- $live := dict "httpGet" (dict "path" "/api/health/live" "port" "management" "scheme" $scheme) }}
{{- $ready := dict "httpGet" (dict "path" "/api/health/ready" "port" "management" "scheme" $scheme) }}
{{- if and .Values.tls.http (eq .Values.tls.clientCerts "required") }}
  {{- $live = dict "tcpSocket" (dict "port" "management") }}
  {{- $ready = dict "exec" (dict "command" (list "nestmq" "await_startup" "--timeout" "2")) }}
{{- end -}}
startupProbe:
  {{- toYaml $live | nindent 2 }}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: {{ div .Values.startupSeconds 2 }}
{{- /* A node that has lost its database stays live, since a restart would not help it. */}}
livenessProbe:
  {{- toYaml $live | nindent 2 }}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  {{- toYaml $ready | nindent 2 }}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 2
{{- end }}
