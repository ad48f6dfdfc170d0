{{/* A StatefulSet's name has at most 52 characters, as its pods' labels add a hash to it. */}}
{{- define "ramet.name" -}}
{{ ternary .Release.Name (printf "%s-ramet" .Release.Name) (contains "ramet" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "ramet.selector" -}}
app.kubernetes.io/name: ramet
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "ramet.metadata" -}}
name: {{ include "ramet.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "ramet.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* What the daemon's container and the doctor's have in common. */}}
{{- define "ramet.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
# It opens the node's devices, mounts FUSE, and gives each VMM namespaces and a cgroup.
securityContext:
  privileged: true
  runAsUser: 0
{{- with .Values.resources }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
env:
  - name: POD_IP
    valueFrom:
      fieldRef: {fieldPath: status.podIP}
  - {name: RAMET_HOME, value: /var/lib/ramet/home}
  - {name: RAMET_CACHE, value: /var/lib/ramet/cache}
  - {name: RAMET_ACCEL, value: {{ ternary "kvm" "tcg" .Values.kvm }}}
  - {name: RAMET_MASTER_KEY_FILE, value: /etc/ramet/key/master.key}
  - {name: RAMET_LEASE, value: {{ quote .Values.lease }}}
  - name: RAMET_DATABASE
    valueFrom:
      secretKeyRef: {name: {{ quote .Values.database.secret }}, key: {{ quote .Values.database.key }}}
  - {name: RAMET_STORE, value: {{ quote .Values.store.url }}}
  - {name: RAMET_STORE_CACHE, value: {{ quote .Values.store.cache }}}
  {{- if .Values.allowPlaintext }}
  - {name: RAMET_ALLOW_PLAINTEXT, value: "1"}
  {{- end }}
  {{- with .Values.store.endpoint }}
  - {name: AWS_ENDPOINT_URL, value: {{ quote . }}}
  {{- end }}
  {{- with .Values.store.region }}
  - {name: AWS_REGION, value: {{ quote . }}}
  {{- end }}
  {{- with $secret := .Values.store.secret }}
  {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
  - name: {{ . }}
    valueFrom:
      secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}}
  {{- end }}
  {{- end }}
  {{- with .Values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
# None has a subPath, which would hide a renewed certificate.
volumeMounts:
  - {name: state, mountPath: /var/lib/ramet}
  {{- if .Values.cacheHostPath }}
  - {name: cache, mountPath: /var/lib/ramet/cache}
  {{- end }}
  - {name: master-key, mountPath: /etc/ramet/key, readOnly: true}
  {{- if .Values.tls.secret }}
  - {name: tls, mountPath: /etc/ramet/tls, readOnly: true}
  {{- end }}
  - {name: fuse, mountPath: /dev/fuse}
  {{- if .Values.kvm }}
  - {name: kvm, mountPath: /dev/kvm}
  {{- end }}
{{- end }}
