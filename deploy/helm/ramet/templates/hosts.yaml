{{- if and (eq .Values.report "local") (not .Values.persistence.enabled) }}
{{- fail "report=local needs persistence.enabled=true, or a deleted pod would take reported commits with it" }}
{{- end }}
{{- if and .Values.fetchFirecracker (not .Values.kvm) }}
{{- fail "fetchFirecracker=true needs kvm=true, since Firecracker cannot emulate" }}
{{- end }}
{{- if not (or .Values.tls.enabled .Values.allowPlaintext) }}
{{- fail "tls.enabled=false would send keys in the clear. Leave TLS on, or set allowPlaintext=true if something else protects the links" }}
{{- end }}
{{- if and (hasPrefix "http://" .Values.store.endpoint) (not .Values.allowPlaintext) }}
{{- fail "store.endpoint is plain HTTP. Use https://, or set allowPlaintext=true if something else protects the links" }}
{{- end }}
{{- if and (or .Values.tls.secret .Values.tls.names) (not .Values.tls.enabled) }}
{{- fail "tls.secret and tls.names need tls.enabled=true" }}
{{- end }}
{{- if and .Values.tls.secret .Values.tls.names }}
{{- fail "tls.names cannot add a name to the certificate in tls.secret" }}
{{- end }}
{{- $scheme := ternary "HTTPS" "HTTP" .Values.tls.enabled }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "ramet.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  serviceName: {{ include "ramet.name" . }}
  # Hosts start together, and a drained one holds up no other. Upgrades still take one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "ramet.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ramet.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "ramet.name" . }}
      automountServiceAccountToken: false
      # Their variables would be named RAMET_*, as Ramet's own are.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int .Values.drainSeconds }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64") (.Values.nodeSelector | default dict) | toYaml | nindent 8 }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      # A host admits machines as if the whole node were its own.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              namespaceSelector: {}
              labelSelector:
                matchLabels: {app.kubernetes.io/name: ramet}
      {{- if .Values.fetchFirecracker }}
      initContainers:
        - name: doctor
          args: [doctor, --fix]
          {{- include "ramet.container" . | nindent 10 }}
      {{- end }}
      containers:
        - name: ramet
          args:
            - serve
            - --log-format=json
            - --listen=:7700
            - --peer=$(POD_IP):7730
            - --report={{ .Values.report }}
            {{- with .Values.region }}
            - {{ printf "--region=%s" . | quote }}
            {{- end }}
            {{- if .Values.ssh.enabled }}
            - --ssh=:2222
            {{- end }}
            {{- if .Values.e2b.enabled }}
            - --e2b=:7720
            {{- end }}
            {{- if .Values.tls.secret }}
            - --tls-cert=/etc/ramet/tls/tls.crt
            - --tls-key=/etc/ramet/tls/tls.key
            {{- else if .Values.tls.enabled }}
            {{- $service := include "ramet.name" . }}
            {{- $qualified := printf "%s.%s" $service .Release.Namespace }}
            {{- range concat .Values.tls.names (list (printf "%s.svc" $qualified) (printf "%s.svc.cluster.local" $qualified) $qualified $service) }}
            - {{ printf "--tls-name=%s" . | quote }}
            {{- end }}
            {{- end }}
          ports:
            - {name: api, containerPort: 7700}
            - {name: peer, containerPort: 7730}
            {{- if .Values.ssh.enabled }}
            - {name: ssh, containerPort: 2222}
            {{- end }}
            {{- if .Values.e2b.enabled }}
            - {name: e2b, containerPort: 7720}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          {{- with .Values.unhealthySeconds }}
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: {{ div (add . 9) 10 }}
          {{- end }}
          # The Service lets go of the pod meanwhile. Then SIGTERM drains it.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "ramet.container" . | nindent 10 }}
      volumes:
        {{- if not .Values.persistence.enabled }}
        - {name: state, emptyDir: {}}
        {{- end }}
        {{- with .Values.cacheHostPath }}
        - name: cache
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
        - name: master-key
          secret:
            secretName: {{ quote .Values.masterKey.secret }}
            defaultMode: 256 # 0400
            items:
              - {key: {{ quote .Values.masterKey.key }}, path: master.key}
        {{- with .Values.tls.secret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 256}
        {{- end }}
        # On a node that lacks one of these, the pod does not start, and its events say why.
        - name: fuse
          hostPath: {path: /dev/fuse, type: CharDevice}
        {{- if .Values.kvm }}
        - name: kvm
          hostPath: {path: /dev/kvm, type: CharDevice}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
  {{- end }}
