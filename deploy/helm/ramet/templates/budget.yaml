apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "ramet.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A host that was drained by hand is not ready, and must not block its node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "ramet.selector" . | nindent 6 }}
