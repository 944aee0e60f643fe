{{- $settings := .Values.settings }}
apiVersion: apps/v1
# A Deployment would start a new pod while a deleted one still saves its part of the record.
kind: StatefulSet
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "rbac-repair.labels" . | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ quote .Release.Name }}
  # Otherwise a pod that never becomes ready holds up the upgrade that would mend it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "rbac-repair.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rbac-repair.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote .Release.Name }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watch
          image: {{ quote .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - watch
            - --name={{ .Release.Name }}
            - --listen=:8443
            - --metrics-listen=:8080
            - --tls-cert-file=/etc/rbac-repair/tls.crt
            - --tls-private-key-file=/etc/rbac-repair/tls.key
            {{- if .Values.webhook.clientCASecret }}
            - --client-ca-file=/etc/rbac-repair/client-ca.crt
            {{- else }}
            - --token-file=/etc/rbac-repair/token
            {{- end }}
            {{- if not .Values.allowChanges }}
            - --report-only
            - --no-file-requests
            {{- end }}
            {{- if .Values.repair }}
            - --repair
            {{- end }}
            - --cni={{ $settings.cni }}
            - --namespaces={{ join "," $settings.namespaces }}
            {{- with $settings.exclude }}
            - --exclude={{ join "," . }}
            {{- end }}
            {{- with $settings.kubeletClientUser }}
            - {{ printf "--kubelet-client-user=%s" . | quote }}
            {{- end }}
            {{- with $settings.componentVersions }}
            {{- $pairs := list }}
            {{- range $component, $version := . }}
            {{- $pairs = append $pairs (printf "%s=%s" $component $version) }}
            {{- end }}
            - {{ printf "--component-versions=%s" (join "," $pairs) | quote }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: 8443}
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: credentials, mountPath: /etc/rbac-repair, readOnly: true}
      volumes:
        - name: credentials
          projected:
            defaultMode: 288  # 0440
            sources:
              - secret:
                  name: {{ include "rbac-repair.tlsSecret" . | quote }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              - secret:
                  {{- with .Values.webhook.clientCASecret }}
                  name: {{ quote . }}
                  items: [{key: ca.crt, path: client-ca.crt}]
                  {{- else }}
                  name: {{ include "rbac-repair.tokenSecret" . | quote }}
                  items: [{key: token, path: token}]
                  {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
