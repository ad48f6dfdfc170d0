# No image is published. Build deploy/Dockerfile, and push it where the nodes can pull.
image:
  repository: "" # required
  tag: "" # the chart's appVersion if empty
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# The number of hosts. Each needs a node of its own.
replicas: 2

# The chart names Secrets and makes none, so that Helm's records hold no password.
database:
  secret: "" # required
  key: database # holds a postgres:// URL
masterKey:
  secret: "" # required
  key: master-key # holds the output of `openssl rand -hex 32`
store:
  url: "" # required: s3://BUCKET/PREFIX
  endpoint: "" # for a store other than Amazon's
  region: ""
  secret: "" # with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; empty for a role
  cache: 10G # kept in each host's volume

tls:
  enabled: true # false needs allowPlaintext
  # A certificate of your own, such as cert-manager's, of type kubernetes.io/tls.
  # If empty, the hosts make and renew theirs, under one CA for the whole fleet.
  secret: ""
  names: [] # DNS names and IP addresses for the hosts' own certificates, beside the Service's names
# Says that something else, such as a service mesh, protects the links. The hosts
# may then serve without TLS, and sign in to Postgres, S3 and registries without it.
allowPlaintext: false

serviceAccount:
  annotations: {} # such as the role of a web identity

# When a commit is reported: once it is `uploaded`, or once it is on the host's
# disk (`local`), which needs persistence.
report: uploaded
lease: 15s
region: "" # a label for these hosts

# With false, guests are emulated, which is not a security boundary.
kvm: true
# Runs `ramet doctor --fix` before each host starts. Without it, machines run on QEMU.
fetchFirecracker: false

# A claim for each host's home, in place of an emptyDir. Kubernetes lets none of
# these change in an upgrade.
persistence:
  enabled: false
  size: 100Gi
  storageClass: "" # the cluster's default if empty

# The node's folder for the default image and Firecracker, so that a new pod
# builds nothing. If empty, they are in the host's volume.
cacheHostPath: /var/cache/ramet

service:
  type: ClusterIP
  annotations: {}
  port: 7700
ssh:
  enabled: false
  port: 2222
e2b:
  enabled: false
  port: 7720

# How long a host has to hibernate and upload its branches before it is killed.
drainSeconds: 600
# How long /healthz may fail before a restart, or 0 for ever. It fails while a
# host is cut off from Postgres, which a restart does not mend.
unhealthySeconds: 600

# Admission counts the node's memory, not the pod's, so set no memory limit.
resources:
  requests:
    cpu: "1"
    memory: 2Gi

env: [] # more variables, as in a container's spec
podAnnotations: {}
nodeSelector: {} # to pick nodes that have KVM, and one CPU model
tolerations: []
priorityClassName: ""
