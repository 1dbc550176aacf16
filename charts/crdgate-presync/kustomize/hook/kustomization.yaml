# List this among the Application's resources, and patch APPLICATION in the Job. See docs/gate.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
