{{- define "rbac-repair.selector" -}}
app.kubernetes.io/name: rbac-repair
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rbac-repair.labels" -}}
{{ include "rbac-repair.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The name in the certificate that the chart makes. */}}
{{- define "rbac-repair.host" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "rbac-repair.tlsSecret" -}}
{{ .Values.webhook.tlsSecret | default (printf "%s-webhook" .Release.Name) }}
{{- end }}

{{- define "rbac-repair.tokenSecret" -}}
{{ .Values.webhook.tokenSecret | default (printf "%s-webhook" .Release.Name) }}
{{- end }}

{{/* Takes the root, a role's kind, name and namespace, and binds it to the pod's account. */}}
{{- define "rbac-repair.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "rbac-repair.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .root.Release.Name }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}
