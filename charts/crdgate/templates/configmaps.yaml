{{- if not .Values.snapshot.only }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "crdgate.metadata" (list . "") | nindent 2 }}
data:
  settings.yaml: |
    {{- include "crdgate.settings" . | nindent 4 }}
{{- with .Values.policy.files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "crdgate.metadata" (list $ "-policy") | nindent 2 }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
