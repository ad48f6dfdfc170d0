# It has no rights in the cluster. It is there to be given a role for the store.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ramet.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
