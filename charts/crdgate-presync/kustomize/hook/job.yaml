apiVersion: batch/v1
kind: Job
metadata:
  name: crdgate-presync
  labels:
    app.kubernetes.io/name: crdgate-presync
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
    argocd.argoproj.io/sync-wave: "-100"
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 900
  template:
    metadata:
      labels:
        app.kubernetes.io/name: crdgate-presync
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      serviceAccountName: crdgate-presync
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gate
          image: crdgate:0.1.0
          imagePullPolicy: IfNotPresent
          args: [gate, --url=$(SERVICE_URL), --application=$(APPLICATION), --namespace=$(APPLICATION_NAMESPACE)]
          env:
            - {name: APPLICATION, value: my-application}
            - {name: APPLICATION_NAMESPACE, value: argocd}
            - {name: SERVICE_URL, value: "http://crdgate.crdgate.svc:8080"}
            - name: CRDGATE_TOKEN
              valueFrom:
                secretKeyRef: {name: crdgate-gate, key: token}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
