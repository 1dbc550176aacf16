{{- $snapshot := .Values.snapshot }}
{{- if $snapshot.enabled }}
{{- $name := include "crdgate.name" . }}
{{- $role := printf "%s:%s-snapshot" .Release.Namespace $name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "crdgate.metadata" (list . "-snapshot") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $role }}
  labels:
    {{- include "crdgate.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list]
  {{- range $snapshot.params }}
  - {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $role }}
  labels:
    {{- include "crdgate.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-snapshot, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "crdgate.metadata" (list . "-snapshot") | nindent 2 }}
spec:
  schedule: {{ quote $snapshot.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 900
      template:
        metadata:
          labels:
            {{- include "crdgate.podLabels" (list . "snapshot") | nindent 12 }}
          annotations:
            {{- toYaml .Values.podAnnotations | nindent 12 }}
        spec:
          {{- include "crdgate.pod" . | nindent 10 }}
          restartPolicy: Never
          serviceAccountName: {{ $name }}-snapshot
          containers:
            - name: snapshot
              {{- include "crdgate.container" . | nindent 14 }}
              args:
                - snapshot
                - --name={{ $snapshot.name }}
                - {{ $snapshot.url | default (printf "http://%s.%s.svc:%d" $name .Release.Namespace (int .Values.service.port)) | print "--to=" | quote }}
                - --token-file=/etc/crdgate/secrets/token
              {{- with .Values.extraEnv }}
              env:
                {{- toYaml . | nindent 16 }}
              {{- end }}
              resources:
                {{- toYaml $snapshot.resources | nindent 16 }}
              volumeMounts:
                - {name: secrets, mountPath: /etc/crdgate/secrets, readOnly: true}
                {{- include "crdgate.mounts" . | nindent 16 }}
          volumes:
            - name: secrets
              secret:
                secretName: {{ quote $snapshot.token.name }}
                defaultMode: 288 # 0440
                items: [{key: {{ quote $snapshot.token.key }}, path: token}]
            {{- include "crdgate.volumes" . | nindent 12 }}
{{- end }}
