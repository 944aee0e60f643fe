# Required. No image is published, so build the Containerfile and push it to a registry of your own.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets.
imagePullSecrets: []

# Lets the pod end grants, file requests and give permissions back under probation. For that it may write any role and
# binding, so whoever controls the pod, its image or its namespace can become cluster admin.
allowChanges: false
# Also gives components the roles that they lack. It needs allowChanges.
repair: false

# The options of the same names, for `check` and `repair`.
settings:
  cni: auto
  namespaces: [kube-system]
  exclude: []
  kubeletClientUser: ""
  # As in {calico: 3.27.4}.
  componentVersions: {}

# Secrets of your own, in the release's namespace. The chart makes a certificate and a token in place of those that you
# leave out, and keeps them through upgrades. Argo CD and `helm template` cannot keep them, so name your own there.
webhook:
  # With the keys tls.crt and tls.key.
  tlsSecret: ""
  # With the key token.
  tokenSecret: ""
  # With the key ca.crt, in place of a token. Whoever has a certificate from it can send events, so do not use the
  # cluster's own CA.
  clientCASecret: ""

service:
  type: ClusterIP
  # A fixed address or node port stays valid in the API server's configuration if you install the chart again.
  clusterIP: ""
  nodePort: 0
  annotations: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
