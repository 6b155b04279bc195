{{- $monitor := .Values.podMonitor }}
{{- if $monitor.enabled }}
{{- $secret := required "podMonitor.existingSecret must hold a login with the tag monitoring" $monitor.existingSecret -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "nestmq.name" . }}
  labels:
    {{- include "nestmq.labels" . | nindent 4 }}
    {{- with $monitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "nestmq.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: management
      path: {{ $monitor.path }}
      interval: {{ quote $monitor.interval }}
      scheme: {{ ternary "https" "http" .Values.tls.http }}
      {{- with $monitor.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
      basicAuth:
        username: { name: {{ quote $secret }}, key: username }
        password: { name: {{ quote $secret }}, key: password }
      # A pod's address changes at each restart, which would look like one node gone and another come.
      relabelings:
        - { sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance, action: replace }
{{- end }}
