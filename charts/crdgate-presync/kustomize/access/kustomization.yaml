# Apply this before the first sync, with your names for my-application and my-namespace.
# Do not set `namespace` here: the Role belongs beside the Application, and the account beside the Job.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [access.yaml]
