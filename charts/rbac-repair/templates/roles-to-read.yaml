{{- /* The name has no namespace in it, so Helm refuses a second release that would share this one's record. */}}
{{- $name := printf "%s-read" .Release.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "rbac-repair.labels" . | nindent 4 }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings, roles, rolebindings]
    verbs: [list]
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # Who runs what, and as which account.
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list]}
  - {apiGroups: [""], resources: [namespaces, nodes, serviceaccounts], verbs: [list]}
  # What the Node authorizer lets a kubelet read.
  - {apiGroups: [""], resources: [persistentvolumes, pods], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list]}
  # Admission webhooks, and whether they have endpoints.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  - {apiGroups: [""], resources: [endpoints, services], verbs: [get]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  # Whoever writes one of these needs a further permission, which only the object shows.
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    verbs: [list]
  - {apiGroups: [certificates.k8s.io], resources: [clustertrustbundles], verbs: [list]}
  # Whether the Node authorizer runs, where a wide binding hides that.
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
{{ include "rbac-repair.binding" (dict "root" . "kind" "ClusterRole" "name" $name) }}
{{- range .Values.settings.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels: {{- include "rbac-repair.labels" $ | nindent 4 }}
# How components are set up, and why their pods are not ready.
rules:
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps, pods/log], verbs: [get]}
---
{{ include "rbac-repair.binding" (dict "root" $ "kind" "Role" "name" $name "namespace" .) }}
{{- end }}
