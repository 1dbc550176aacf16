{{- if not .Values.snapshot.only }}
apiVersion: v1
kind: Service
metadata:
  {{- include "crdgate.metadata" (list . "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "crdgate.selector" . | nindent 4 }}
    app.kubernetes.io/component: web
  ports:
    - {name: http, port: {{ int .Values.service.port }}, targetPort: http}
{{- end }}
