{{- $name := printf "%s-record" .Release.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: kube-system
  labels: {{- include "rbac-repair.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit these two verbs by name or label.
  - {apiGroups: [""], resources: [configmaps], verbs: [create, list]}
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, update]
    resourceNames:
      {{- range until 16 }}
      - rbac-repair-usage-{{ $.Release.Name }}-{{ . }}
      {{- end }}
  # How many API servers there are, so that one whose events do not arrive is a gap.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
---
{{ include "rbac-repair.binding" (dict "root" . "kind" "Role" "name" $name "namespace" "kube-system") }}
