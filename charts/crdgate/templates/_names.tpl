{{/* Short enough for "-snapshot" within a CronJob's 52 characters. A hash keeps long names apart. */}}
{{- define "crdgate.name" -}}
{{- $name := ternary .Release.Name (printf "%s-crdgate" .Release.Name) (contains "crdgate" .Release.Name) | replace "." "-" -}}
{{- if gt (len $name) 43 }}{{ trunc 36 $name }}-{{ sha256sum $name | trunc 6 }}{{ else }}{{ $name }}{{ end -}}
{{- end }}

{{- define "crdgate.selector" -}}
app.kubernetes.io/name: crdgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "crdgate.labels" -}}
{{ include "crdgate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root and a suffix for the name. */}}
{{- define "crdgate.metadata" -}}
{{- $root := first . -}}
name: {{ include "crdgate.name" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "crdgate.labels" $root | nindent 2 }}
{{- end }}

{{/* The Deployments that this release has, as words. */}}
{{- define "crdgate.roles" -}}
{{- if not .Values.snapshot.only }}web{{ if .Values.secrets.broker_url }} worker{{ end }}{{ end -}}
{{- end }}

{{- define "crdgate.publicUrl" -}}
{{- if .Values.settings.public_url }}{{ .Values.settings.public_url }}
{{- else if .Values.ingress.enabled }}http{{ if .Values.ingress.tlsSecret }}s{{ end }}://{{ .Values.ingress.host }}
{{- else if .Values.httpRoute.enabled }}https://{{ .Values.httpRoute.host }}
{{- else }}http://127.0.0.1:8080
{{- end -}}
{{- end }}
