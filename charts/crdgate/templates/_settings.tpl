{{/* The keys of Secrets, by the name of the file that each becomes. */}}
{{- define "crdgate.secretFiles" -}}
{{- $files := omit .Values.secrets "forges" "login" -}}
{{- range $setting, $source := .Values.secrets.login -}}
{{- $_ := set $files (print "login." $setting) $source -}}
{{- end -}}
{{- range $forge, $secrets := .Values.secrets.forges -}}
{{- range $setting, $source := $secrets -}}
{{- $_ := set $files (printf "forges.%s.%s" $forge $setting) $source -}}
{{- end -}}
{{- end -}}
{{- toYaml $files -}}
{{- end }}

{{- define "crdgate.settings" -}}
{{- $settings := deepCopy .Values.settings -}}
{{- $_ := set $settings "host" "0.0.0.0" -}}
{{- $_ = set $settings "port" 8080 -}}
{{- $_ = set $settings "data_dir" "/var/lib/crdgate" -}}
{{- $_ = set $settings "public_url" (include "crdgate.publicUrl" .) -}}
{{- range $setting, $source := .Values.secrets.login -}}
{{- if not $settings.login }}{{ fail "secrets.login needs settings.login." }}{{ end -}}
{{- $_ = set $settings.login (print $setting "_file") (print "/etc/crdgate/secrets/login." $setting) -}}
{{- end -}}
{{- range $setting, $source := omit .Values.secrets "forges" "login" -}}
{{- $_ = set $settings (print $setting "_file") (print "/etc/crdgate/secrets/" $setting) -}}
{{- end -}}
{{- range $forge, $secrets := .Values.secrets.forges -}}
{{- $section := get ($settings.forges | default dict) $forge -}}
{{- if not $section }}{{ fail (printf "secrets.forges.%s names a forge that settings.forges does not have." $forge) }}{{ end -}}
{{- range $setting, $source := $secrets -}}
{{- $_ = set $section (print $setting "_file") (printf "/etc/crdgate/secrets/forges.%s.%s" $forge $setting) -}}
{{- end -}}
{{- end -}}
{{- if or .Values.policy.files .Values.policy.existingConfigMap -}}
{{- /* A mounted ConfigMap shows each file twice, and ..data is the link to its one current copy. */ -}}
{{- $_ = set $settings "policies" (append ($settings.policies | default list) "/etc/crdgate/policy/..data") -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end }}
