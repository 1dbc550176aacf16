{{- $persistence := .Values.persistence }}
{{- if and $persistence.enabled (not (or $persistence.existingClaim .Values.secrets.database_url .Values.snapshot.only)) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "crdgate.metadata" (list . "") | nindent 2 }}
  annotations:
    # It holds the database, so it outlives the release.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with $persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $persistence.size }}}
{{- end }}
