{{- $name := include "crdgate.name" . }}
{{- $scaledOut := .Values.secrets.broker_url }}
{{- $secretFiles := include "crdgate.secretFiles" . | fromYaml }}
{{- $hasPolicy := or .Values.policy.files .Values.policy.existingConfigMap }}
{{- $checksum := print (include "crdgate.settings" .) (toYaml .Values.policy) | sha256sum }}
{{- range $role := include "crdgate.roles" . | splitList " " | compact }}
{{- $workload := get $.Values $role }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "crdgate.metadata" (list $ (print "-" $role)) | nindent 2 }}
spec:
  {{- if not $workload.autoscaling.enabled }}
  replicas: {{ int $workload.replicas }}
  {{- end }}
  strategy:
    {{- if $scaledOut }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    type: Recreate
    {{- end }}
  {{- if eq $role "worker" }}
  # A worker has no probe. One that cannot start exits within this time, which stops the rollout.
  minReadySeconds: 15
  {{- end }}
  selector:
    matchLabels:
      {{- include "crdgate.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels:
        {{- include "crdgate.podLabels" (list $ $role) | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/settings" $checksum) $.Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "crdgate.pod" $ | nindent 6 }}
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      # The pause process becomes PID 1, and reaps what a stopped git or helm leaves behind.
      shareProcessNamespace: true
      {{- if $scaledOut }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "crdgate.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $role }}
      {{- end }}
      containers:
        - name: {{ $role }}
          {{- include "crdgate.container" $ | nindent 10 }}
          args: [{{ ternary "serve" "worker" (eq $role "web") }}]
          env:
            - {name: CRDGATE_CONFIG, value: /etc/crdgate/settings/settings.yaml}
            {{- with $.Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          resources:
            {{- toYaml $workload.resources | nindent 12 }}
          {{- if eq $role "web" }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 8
          {{- if $scaledOut }}
          # Requests still arrive until the proxies have heard that this pod is going.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
          {{- end }}
          volumeMounts:
            - {name: settings, mountPath: /etc/crdgate/settings, readOnly: true}
            - {name: data, mountPath: /var/lib/crdgate}
            {{- if $secretFiles }}
            - {name: secrets, mountPath: /etc/crdgate/secrets, readOnly: true}
            {{- end }}
            {{- if $hasPolicy }}
            - {name: policy, mountPath: /etc/crdgate/policy, readOnly: true}
            {{- end }}
            {{- include "crdgate.mounts" $ | nindent 12 }}
      volumes:
        - name: settings
          configMap: {name: {{ $name }}}
        - name: data
          {{- if and $.Values.persistence.enabled (not $.Values.secrets.database_url) }}
          persistentVolumeClaim: {claimName: {{ $.Values.persistence.existingClaim | default $name | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- if $secretFiles }}
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- range $file, $source := $secretFiles }}
              - secret:
                  name: {{ quote $source.name }}
                  items: [{key: {{ quote $source.key }}, path: {{ quote $file }}}]
              {{- end }}
        {{- end }}
        {{- if $hasPolicy }}
        - name: policy
          configMap: {name: {{ $.Values.policy.existingConfigMap | default (print $name "-policy") | quote }}}
        {{- end }}
        {{- include "crdgate.volumes" $ | nindent 8 }}
{{- end }}
