apiVersion: v1
kind: ServiceAccount
metadata: {name: crdgate-presync, namespace: my-namespace}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: crdgate-my-application, namespace: argocd}
rules:
  - apiGroups: [argoproj.io]
    resources: [applications]
    resourceNames: [my-application]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: crdgate-my-application, namespace: argocd}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: crdgate-my-application}
subjects:
  - {kind: ServiceAccount, name: crdgate-presync, namespace: my-namespace}
