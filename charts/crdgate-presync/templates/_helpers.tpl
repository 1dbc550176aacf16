{{- define "crdgate-presync.application" -}}
{{ .Values.application.name | default .Release.Name }}
{{- end }}

{{/* A Job's name must fit a label, and two long names must not become one. */}}
{{- define "crdgate-presync.name" -}}
{{- $name := printf "crdgate-%s" (include "crdgate-presync.application" .) -}}
{{- if gt (len $name) 63 -}}
{{ regexReplaceAll "[-.]+$" (trunc 54 $name) "" }}-{{ sha256sum $name | trunc 8 }}
{{- else -}}
{{ $name }}
{{- end -}}
{{- end }}
