{{- /* What the schema cannot refuse, or not in plain words. */}}
{{- if not .Values.image }}
{{- fail "No image is published. Build the Containerfile, push the image, and add --set image=NAME." }}
{{- end }}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,51}$" .Release.Name) }}
{{- fail "The release's name also names a Service and a StatefulSet. Start it with a letter, use no dots, and keep it to 52 characters." }}
{{- end }}
{{- if and .Values.repair (not .Values.allowChanges) }}
{{- fail "The pod's role cannot repair. Set allowChanges=true as well, or leave repair out." }}
{{- end }}
{{- if and .Values.webhook.tokenSecret .Values.webhook.clientCASecret }}
{{- fail "Senders show either a token or a client certificate. Set only one of webhook.tokenSecret and webhook.clientCASecret." }}
{{- end }}
{{- if and .Values.service.nodePort (eq .Values.service.type "ClusterIP") }}
{{- fail "A Service of type ClusterIP has no node port. Set service.type=NodePort as well, or leave service.nodePort out." }}
{{- end }}
{{- if has "default" .Values.settings.namespaces }}
{{- fail "The namespace default cannot be trusted. Take it out of settings.namespaces." }}
{{- end }}
