{{- $name := printf "%s-webhook" .Release.Name }}
{{- $makesToken := not (or .Values.webhook.tokenSecret .Values.webhook.clientCASecret) }}
{{- if or $makesToken (not .Values.webhook.tlsSecret) }}
{{- /* The API server holds these in a file, and would be refused after an upgrade that changed them. */}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "rbac-repair.labels" . | nindent 4 }}
data:
  {{- if $makesToken }}
  token: {{ get $kept "token" | default (randAlphaNum 48 | b64enc) }}
  {{- end }}
  {{- if not .Values.webhook.tlsSecret }}
  {{- if not (hasKey $kept "tls.key") }}
  {{- $host := include "rbac-repair.host" . }}
  {{- $ca := genCA "rbac-repair webhook CA" 3650 }}
  {{- $own := genSignedCert "rbac-repair" nil (list $host) 3650 $ca }}
  {{- $kept = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
  {{- end }}
  {{- pick $kept "ca.crt" "tls.crt" "tls.key" | toYaml | nindent 2 }}
  {{- end }}
{{- end }}
