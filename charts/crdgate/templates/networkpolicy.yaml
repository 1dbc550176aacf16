{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "crdgate.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "crdgate.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # Only the web pods have a port of this name, so nothing reaches the others.
    - ports: [{port: http}]
      {{- with $policy.from }}
      from:
        {{- toYaml . | nindent 8 }}
        - podSelector:
            matchLabels:
              {{- include "crdgate.selector" $ | nindent 14 }}
              app.kubernetes.io/component: snapshot
      {{- end }}
  egress:
    {{- with $policy.egress }}
    {{- toYaml . | nindent 4 }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 8080}]
      to:
        - podSelector:
            matchLabels:
              {{- include "crdgate.selector" $ | nindent 14 }}
              app.kubernetes.io/component: web
    {{- else }}
    - {}
    {{- end }}
{{- end }}
