{{- if and .Values.migrations.enabled .Values.secrets.database_url }}
# A hook runs before the release's ConfigMap and ServiceAccount exist, so it uses neither.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "crdgate.metadata" (list . "-migrate") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 900
  template:
    metadata:
      labels:
        {{- include "crdgate.podLabels" (list . "migrate") | nindent 8 }}
      annotations:
        {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      {{- include "crdgate.pod" . | nindent 6 }}
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: migrate
          {{- include "crdgate.container" . | nindent 10 }}
          args: [migrate]
          env:
            - {name: CRDGATE_DATABASE_URL_FILE, value: /etc/crdgate/secrets/database_url}
            - {name: CRDGATE_DATA_DIR, value: /tmp/data}
            {{- /* Without the settings file, a variable that adds to a forge would make half a forge. */}}
            {{- range .Values.extraEnv }}
            {{- if not (hasPrefix "CRDGATE_" .name) }}
            - {{ toJson . }}
            {{- end }}
            {{- end }}
          resources:
            {{- toYaml .Values.web.resources | nindent 12 }}
          volumeMounts:
            - {name: secrets, mountPath: /etc/crdgate/secrets, readOnly: true}
            {{- include "crdgate.mounts" . | nindent 12 }}
      volumes:
        - name: secrets
          secret:
            secretName: {{ quote .Values.secrets.database_url.name }}
            defaultMode: 288 # 0440
            items: [{key: {{ quote .Values.secrets.database_url.key }}, path: database_url}]
        {{- include "crdgate.volumes" . | nindent 8 }}
{{- end }}
