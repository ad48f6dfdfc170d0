apiVersion: v1
kind: Service
metadata:
  {{- include "ramet.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "ramet.selector" . | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.service.port }}, targetPort: api}
    {{- if .Values.ssh.enabled }}
    - {name: ssh, port: {{ .Values.ssh.port }}, targetPort: ssh}
    {{- end }}
    {{- if .Values.e2b.enabled }}
    - {name: e2b, port: {{ .Values.e2b.port }}, targetPort: e2b}
    {{- end }}
