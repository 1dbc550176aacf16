{{/* Takes the root and the pod's role. */}}
{{- define "crdgate.podLabels" -}}
{{- $root := first . -}}
{{- $own := include "crdgate.labels" $root | fromYaml -}}
{{- merge (dict "app.kubernetes.io/component" (last .)) $own $root.Values.podLabels | toYaml -}}
{{- end }}

{{- define "crdgate.pod" -}}
enableServiceLinks: false
terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- with .Values.runAs.user }}
  runAsUser: {{ int . }}
  {{- end }}
  {{- with .Values.runAs.group }}
  runAsGroup: {{ int . }}
  {{- end }}
  {{- with .Values.runAs.fsGroup }}
  fsGroup: {{ int . }}
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "crdgate.container" -}}
{{- $image := .Values.image -}}
{{- $version := ternary (print ":" ($image.tag | default .Chart.AppVersion)) (print "@" $image.digest) (empty $image.digest) -}}
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* These two end each pod's lists. */}}
{{- define "crdgate.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- with .Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "crdgate.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}
