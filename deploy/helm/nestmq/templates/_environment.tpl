{{/* The broker's settings, as variables, which `nestmq` in a probe or in `kubectl exec` then reads too. */}}
{{- define "nestmq.environment" -}}
{{- $bytes := mul .Values.memoryMiB 1048576 }}
{{- $settings := dict "host" "0.0.0.0" "dataDir" "/var/lib/nestmq/data" "memoryLimitBytes" (div (mul $bytes 60) 100) }}

{{- $ports := dict "amqp" "port" "amqps" "tlsPort" "mqtt" "mqttPort" "mqtts" "mqttTlsPort" "mqtt-ws" "mqttWsPort" "stomp" "stompPort" "stomps" "stompTlsPort" "stomp-ws" "stompWsPort" "management" "managementPort" }}
{{- range $name, $setting := $ports }}
  {{- $port := get $.Values.ports $name }}
  {{- if and $port (hasSuffix "s" $name) (not (hasSuffix "-ws" $name)) (not $.Values.tls.existingSecret) }}
    {{- fail (printf "ports.%s needs tls.existingSecret" $name) }}
  {{- end }}
  {{- $_ := set $settings $setting ($port | default "off") }}
{{- end }}

{{- $needsAuthority := or (ne .Values.tls.clientCerts "none") (and .Values.cluster.enabled .Values.cluster.tls) }}
{{- if .Values.tls.existingSecret }}
  {{- $settings = merge $settings (dict "tlsCert" "/etc/nestmq/tls/tls.crt" "tlsKey" "/etc/nestmq/tls/tls.key" "httpTls" .Values.tls.http "tlsClientCerts" .Values.tls.clientCerts) }}
  {{- if $needsAuthority }}{{ $_ := set $settings "tlsCa" "/etc/nestmq/tls/ca.crt" }}{{ end }}
{{- else if or .Values.tls.http $needsAuthority }}
  {{- fail "tls.http, tls.clientCerts and cluster.tls need tls.existingSecret" }}
{{- end }}
{{- if .Values.definitionsSecret }}
  {{- $_ := set $settings "definitions" "/etc/nestmq/definitions/definitions.json" }}
{{- end }}
{{- if .Values.cluster.enabled }}
  {{- $address := printf "$(NESTMQ_NODE_NAME).%s-nodes.%s.svc.%s" (include "nestmq.name" .) .Release.Namespace .Values.cluster.domain }}
  {{- $settings = merge $settings (dict "clusterPort" .Values.ports.cluster "clusterTls" .Values.cluster.tls "clusterAdvertise" $address) }}
{{- end -}}

- name: NESTMQ_NODE_NAME
  valueFrom: { fieldRef: { fieldPath: metadata.name } }
- name: NESTMQ_DEFAULT_USER
  valueFrom: { secretKeyRef: { name: {{ include "nestmq.authSecret" . | quote }}, key: username } }
- name: NESTMQ_DEFAULT_PASSWORD
  valueFrom: { secretKeyRef: { name: {{ include "nestmq.authSecret" . | quote }}, key: password } }
{{- if .Values.cluster.enabled }}
- name: NESTMQ_CLUSTER_URL
  valueFrom: { secretKeyRef: { name: {{ include "nestmq.clusterSecret" . | quote }}, key: url } }
- name: NESTMQ_CLUSTER_SECRET
  valueFrom: { secretKeyRef: { name: {{ include "nestmq.clusterSecret" . | quote }}, key: secret } }
- name: NESTMQ_CLUSTER_PREVIOUS_SECRET
  valueFrom: { secretKeyRef: { name: {{ include "nestmq.clusterSecret" . | quote }}, key: previousSecret, optional: true } }
{{- end }}
{{- range $name, $value := mergeOverwrite $settings .Values.settings }}
- name: NESTMQ_{{ snakecase $name | upper }}
  {{- /* Helm reads a number as a float, which it would write as 1e+06. */}}
  {{- if kindIs "float64" $value }}
  value: {{ int64 $value | quote }}
  {{- else if kindIs "slice" $value }}
  value: {{ join "," $value | quote }}
  {{- else }}
  value: {{ quote $value }}
  {{- end }}
{{- end }}
{{- /* The heap's own alarm comes at 85% of this, and so after the one for the whole process. */}}
- name: NODE_OPTIONS
  value: --max-old-space-size={{ div (mul .Values.memoryMiB 75) 100 }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
