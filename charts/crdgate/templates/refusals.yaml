{{- /* Values that pass the schema one by one, but cannot work together. */ -}}
{{- $values := .Values -}}

{{- range $setting := list "host" "port" "data_dir" -}}
{{- if hasKey $values.settings $setting -}}
{{- fail (printf "settings.%s is set by the chart. Remove it." $setting) -}}
{{- end -}}
{{- end -}}
{{- range $setting := list "database_url" "broker_url" "signing_key" -}}
{{- if or (hasKey $values.settings $setting) (hasKey $values.settings (print $setting "_file")) -}}
{{- fail (printf "settings.%s is a secret. Name a Secret's key in secrets.%s instead." $setting $setting) -}}
{{- end -}}
{{- end -}}
{{- if hasKey ($values.settings.login | default dict) "client_secret" -}}
{{- fail "settings.login.client_secret is a secret. Name a Secret's key in secrets.login.client_secret instead." -}}
{{- end -}}
{{- range $forge, $section := $values.settings.forges -}}
{{- range $setting := list "token" "webhook_secret" "private_key" -}}
{{- if hasKey $section $setting -}}
{{- fail (printf "settings.forges.%s.%s is a secret. Name a Secret's key in secrets.forges.%s.%s instead." $forge $setting $forge $setting) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- if and $values.secrets.broker_url (not $values.secrets.database_url) -}}
{{- fail "secrets.broker_url needs secrets.database_url too: pods cannot share a SQLite file." -}}
{{- end -}}
{{- range $role := list "web" "worker" -}}
{{- $workload := get $values $role -}}
{{- $scaling := $workload.autoscaling -}}
{{- if and (not $values.secrets.broker_url) (or (gt (int $workload.replicas) 1) $scaling.enabled) -}}
{{- fail (printf "%s.replicas above 1 and %s.autoscaling need secrets.database_url and secrets.broker_url. Without them crdgate is one pod." $role $role) -}}
{{- end -}}
{{- if and $scaling.enabled (gt (int $scaling.minReplicas) (int $scaling.maxReplicas)) -}}
{{- fail (printf "%s.autoscaling.minReplicas is above maxReplicas." $role) -}}
{{- end -}}
{{- if and $scaling.enabled (not (or (dig "resources" "requests" "cpu" "" $workload) (dig "resources" "limits" "cpu" "" $workload))) -}}
{{- fail (printf "%s.autoscaling needs %s.resources.requests.cpu to measure against." $role $role) -}}
{{- end -}}
{{- end -}}

{{- if and $values.persistence.existingClaim (or $values.secrets.database_url (not $values.persistence.enabled)) -}}
{{- fail "persistence.existingClaim is only used with persistence.enabled and without secrets.database_url." -}}
{{- end -}}
{{- if and $values.policy.files $values.policy.existingConfigMap -}}
{{- fail "Give policy.files or policy.existingConfigMap, not both." -}}
{{- end -}}
{{- if and $values.ingress.enabled (not $values.ingress.host) -}}
{{- fail "ingress.enabled needs ingress.host." -}}
{{- end -}}
{{- if and $values.httpRoute.enabled (not (and $values.httpRoute.host $values.httpRoute.parentRefs)) -}}
{{- fail "httpRoute.enabled needs httpRoute.host and httpRoute.parentRefs." -}}
{{- end -}}

{{- $snapshot := $values.snapshot -}}
{{- if and $snapshot.enabled (not (and $snapshot.name $snapshot.token.name $snapshot.token.key)) -}}
{{- fail "snapshot.enabled needs snapshot.name, and snapshot.token with a Secret's name and key." -}}
{{- end -}}
{{- if and $snapshot.only (not (and $snapshot.enabled $snapshot.url)) -}}
{{- fail "snapshot.only needs snapshot.enabled, and the service's address in snapshot.url." -}}
{{- end -}}
{{- if and $snapshot.only (or $values.ingress.enabled $values.httpRoute.enabled $values.serviceMonitor.enabled $values.secrets) -}}
{{- fail "snapshot.only installs no service, so ingress, httpRoute, serviceMonitor and secrets cannot be used." -}}
{{- end -}}
