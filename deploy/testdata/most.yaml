image: {repository: example.com/ramet, tag: "7", pullPolicy: Always, pullSecrets: [pull]}
replicas: 1
database: {secret: postgres, key: uri}
masterKey: {secret: keys, key: fleet}
store: {url: "s3://bucket", endpoint: "http://store.example.com:8333", region: north, secret: s3, cache: 50G}
tls: {secret: certificate}
allowPlaintext: true
serviceAccount: {annotations: {example.com/role: ramet}}
report: local
lease: 1m
region: west-1
fetchFirecracker: true
persistence: {enabled: true, size: 1Ti, storageClass: fast}
cacheHostPath: ""
service: {type: LoadBalancer, port: 443, annotations: {example.com/internal: "true"}}
ssh: {enabled: true, port: 22}
e2b: {enabled: true}
drainSeconds: 1000000
unhealthySeconds: 25
resources: {requests: {cpu: "3"}}
env: [{name: RAMET_SPARES, value: "8"}]
podAnnotations: {example.com/team: agents}
nodeSelector: {example.com/kvm: "true"}
tolerations: [{key: example.com/kvm, operator: Exists}]
priorityClassName: system-cluster-critical
