{{- $shutdown := .Values.shutdown }}
{{- $cluster := .Values.cluster -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "nestmq.name" . }}
  labels: {{- include "nestmq.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "nestmq.name" . }}-nodes
  replicas: {{ ternary $cluster.replicas 1 $cluster.enabled }}
  # Nodes join in any order, so one that cannot start holds no other back. An update still takes one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "nestmq.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nestmq.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        # A change of the database or of the cluster's secret restarts the nodes.
        checksum/cluster: {{ list $cluster.url $cluster.secret $cluster.previousSecret | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add (ternary $shutdown.drainSeconds 0 $cluster.enabled) $shutdown.delaySeconds $shutdown.stopSeconds }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- if .Values.affinity }}
      affinity: {{ toJson .Values.affinity }}
      {{- else if $cluster.enabled }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "nestmq.selector" . | nindent 20 }}
      {{- end }}
      containers:
        - name: nestmq
          image: {{ printf "%s:%s" (required "image.repository must name your build of the Dockerfile" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [start]
          env: {{- include "nestmq.environment" . | nindent 12 }}
          ports:
            {{- range $name, $port := .Values.ports }}
            {{- if and $port (or $cluster.enabled (ne $name "cluster")) }}
            - { name: {{ $name }}, containerPort: {{ $port }} }
            {{- end }}
            {{- end }}
          {{- include "nestmq.probes" . | nindent 10 }}
          lifecycle:
            preStop:
              exec:
                # A drain fails when no other node is left, and the stop goes on all the same.
                command:
                  - sh
                  - -c
                  - {{ if $cluster.enabled }}nestmq drain --timeout {{ $shutdown.drainSeconds }}; {{ end }}sleep {{ $shutdown.delaySeconds }}
          resources:
            requests: { memory: {{ int .Values.memoryMiB }}Mi, cpu: {{ quote .Values.cpu }} }
            limits: { memory: {{ int .Values.memoryMiB }}Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # No Secret is mounted by subPath, which would never see a renewal.
          volumeMounts:
            - { name: data, mountPath: /var/lib/nestmq }
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.tls.existingSecret }}
            - { name: tls, mountPath: /etc/nestmq/tls, readOnly: true }
            {{- end }}
            {{- if .Values.definitionsSecret }}
            - { name: definitions, mountPath: /etc/nestmq/definitions, readOnly: true }
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- with .Values.tls.existingSecret }}
        - { name: tls, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- with .Values.definitionsSecret }}
        - { name: definitions, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote .Values.persistence.size }} }
