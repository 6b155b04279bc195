# No image is published. Build the repository's Dockerfile, and push it where your nodes can pull it.
image:
  repository: ''
  # The chart's appVersion, if empty.
  tag: ''
  pullPolicy: IfNotPresent
  pullSecrets: []

# The administrator that the first start creates. A later change here does not change the user.
auth:
  username: admin
  password: ''
  # A Secret with the keys `username` and `password`, in place of those two.
  existingSecret: ''

cluster:
  enabled: false
  replicas: 3
  # The database, as postgres://..., and the secret that the nodes share.
  url: ''
  secret: ''
  # Accepted as well, while the secret is being changed.
  previousSecret: ''
  # A Secret with the keys `url`, `secret` and, if needed, `previousSecret`, in place of those three.
  existingSecret: ''
  # Links between nodes use TLS. It needs `tls.existingSecret`, with a `ca.crt`.
  tls: false
  domain: cluster.local

# A port that is 0 is closed. Those whose names end in `s` need `tls.existingSecret`.
ports:
  amqp: 5672
  amqps: 0
  mqtt: 0
  mqtts: 0
  mqtt-ws: 0
  stomp: 0
  stomps: 0
  stomp-ws: 0
  management: 15672
  cluster: 25672

tls:
  # A Secret with `tls.crt` and `tls.key`, such as cert-manager keeps. A renewal restarts nothing.
  existingSecret: ''
  # Serves the management and WebSocket ports over TLS.
  http: false
  # none, optional or required. The last two need a `ca.crt` in the Secret.
  clientCerts: none

# A Secret whose key `definitions.json` is imported at every start.
definitionsSecret: ''

# The pod's request and limit. Publishers are blocked once the process has 60% of it.
memoryMiB: 1024
# A request only. A limit would stall the broker, and could cost a node its lease.
cpu: '1'

persistence:
  size: 10Gi
  # The default class, if empty.
  storageClass: ''

# How long a start may take to recover its queues, before the pod is restarted.
startupSeconds: 1800
shutdown:
  # How long a node of a cluster may take to move its queues to the others.
  drainSeconds: 60
  # How long a pod still takes clients, while Services forget it.
  delaySeconds: 5
  # How long the broker may then take to stop.
  stopSeconds: 60

service:
  type: ClusterIP
  annotations: {}

# For the Prometheus operator.
podMonitor:
  enabled: false
  # A Secret with the `username` and `password` of a user who has the tag `monitoring`.
  existingSecret: ''
  path: /metrics
  interval: 30s
  labels: {}
  # With `tls.http`: the `ca`, the `serverName` and, if it is required, a client's certificate.
  tlsConfig: {}

# Any other setting of the broker, by the name of its option, such as `maxMessageBytes: 1048576`.
settings: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
# If empty, the nodes of a cluster prefer different machines.
affinity: {}
priorityClassName: ''
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  # Otherwise every start would open the data files and the command line's token to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
