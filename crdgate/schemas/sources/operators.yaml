# Where well-known operators publish their CRDs, and how to tell the version that a cluster runs.
#
# repository  on GitHub; `tag` spells its release tags, v{version} unless given
# groups      the API groups that it owns; `kinds` narrows a group that several operators share
# The CRDs are in one of:
#   asset     a file attached to the release
#   file      a file in the repository
#   folder    one file a kind, named as one of `file_patterns`: {group}_{plural}.yaml unless given
# since       the first release that keeps them there
# The version is told by, from the most direct evidence down:
#   images    the tag of a workload's image whose name ends so
#   fields    a field of an object of some kind
#   charts    a chart's version. List only charts that are numbered as the operator is.
#   labels    app.kubernetes.io/version, on an object with these labels

- name: Flux
  repository: fluxcd/flux2
  groups:
    - source.toolkit.fluxcd.io
    - kustomize.toolkit.fluxcd.io
    - helm.toolkit.fluxcd.io
    - notification.toolkit.fluxcd.io
    - image.toolkit.fluxcd.io
    - source.extensions.fluxcd.io
  asset: install.yaml
  fields: {FluxInstance: spec.distribution.version}
  labels: {app.kubernetes.io/part-of: flux}

- name: Flux Operator
  repository: controlplaneio-fluxcd/flux-operator
  groups: [fluxcd.controlplane.io]
  folder: config/crd/bases
  images: [controlplaneio-fluxcd/flux-operator]
  charts: [flux-operator]

- name: Argo CD
  repository: argoproj/argo-cd
  groups: [argoproj.io]
  kinds: [Application, ApplicationSet, AppProject]
  folder: manifests/crds
  file_patterns: ["{kind}-crd.yaml"]
  images: [argoproj/argocd]

- name: Argo Rollouts
  repository: argoproj/argo-rollouts
  groups: [argoproj.io]
  kinds: [Rollout, AnalysisRun, AnalysisTemplate, ClusterAnalysisTemplate, Experiment]
  file: manifests/install.yaml
  images: [argoproj/argo-rollouts]

# The smaller CRDs, which the quick-start manifests install, have no schema to check by.
- name: Argo Workflows
  repository: argoproj/argo-workflows
  groups: [argoproj.io]
  kinds: [Workflow, WorkflowTemplate, ClusterWorkflowTemplate, CronWorkflow, WorkflowEventBinding]
  folder: manifests/base/crds/full
  since: 2.10.0
  images: [argoproj/workflow-controller]

- name: cert-manager
  repository: cert-manager/cert-manager
  groups: [cert-manager.io, acme.cert-manager.io]
  asset: cert-manager.crds.yaml
  images: [jetstack/cert-manager-controller]
  charts: [cert-manager]

- name: Prometheus Operator
  repository: prometheus-operator/prometheus-operator
  groups: [monitoring.coreos.com]
  folder: example/prometheus-operator-crd-full
  since: 0.57.0
  images: [prometheus-operator/prometheus-operator]
  labels: {app.kubernetes.io/name: prometheus-operator}

# The experimental channel holds the standard one, so it refuses nothing that either accepts.
- name: Gateway API
  repository: kubernetes-sigs/gateway-api
  groups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
  folder: config/crd/experimental

- name: External Secrets
  repository: external-secrets/external-secrets
  groups: [external-secrets.io, generators.external-secrets.io]
  file: deploy/crds/bundle.yaml
  since: 0.5.0
  images: [external-secrets/external-secrets]
  charts: [external-secrets]

- name: Istio
  repository: istio/istio
  tag: "{version}"
  groups: [networking.istio.io, security.istio.io, telemetry.istio.io, extensions.istio.io]
  file: manifests/charts/base/files/crd-all.gen.yaml
  since: 1.24.0
  images: [istio/pilot, istio-release/pilot, registry.istio.io/release/pilot]
  charts: [istiod]

- name: Cilium
  repository: cilium/cilium
  groups: [cilium.io]
  folder: pkg/k8s/apis/cilium.io/client/crds
  file_patterns: ["v2/{plural}.yaml", "v2alpha1/{plural}.yaml"]
  images: [cilium/cilium]
  charts: [cilium]

- name: KEDA
  repository: kedacore/keda
  groups: [keda.sh, eventing.keda.sh]
  folder: config/crd/bases
  since: 2.0.0
  images: [kedacore/keda]

- name: Kyverno
  repository: kyverno/kyverno
  groups: [kyverno.io, policies.kyverno.io]
  asset: install.yaml
  since: 1.9.0
  images: [kyverno/kyverno]

- name: CloudNativePG
  repository: cloudnative-pg/cloudnative-pg
  groups: [postgresql.cnpg.io]
  folder: config/crd/bases
  images: [cloudnative-pg/cloudnative-pg]

- name: Karpenter
  repository: aws/karpenter-provider-aws
  groups: [karpenter.sh, karpenter.k8s.aws]
  folder: pkg/apis/crds
  since: 0.19.0
  images: [karpenter/controller]
  charts: [karpenter/karpenter, karpenter/karpenter-crd]

- name: Traefik
  repository: traefik/traefik
  groups: [traefik.io]
  file: docs/content/reference/dynamic-configuration/kubernetes-crd-definition-v1.yml
  since: 2.10.0
  images: [traefik]

- name: Sealed Secrets
  repository: bitnami-labs/sealed-secrets
  groups: [bitnami.com]
  folder: helm/sealed-secrets/crds
  since: 0.18.3
  images: [sealed-secrets-controller]

- name: Velero
  repository: vmware-tanzu/velero
  groups: [velero.io]
  folder: config/crd/v1/bases
  since: 1.6.3
  images: [velero/velero]

- name: Crossplane
  repository: crossplane/crossplane
  groups: [apiextensions.crossplane.io, pkg.crossplane.io, ops.crossplane.io, protection.crossplane.io]
  folder: cluster/crds
  since: 1.2.0
  images: [crossplane/crossplane]
  charts: [crossplane]

- name: Strimzi
  repository: strimzi/strimzi-kafka-operator
  tag: "{version}"
  groups: [kafka.strimzi.io, core.strimzi.io]
  asset: strimzi-crds-{version}.yaml
  images: [strimzi/operator]
  charts: [strimzi-kafka-operator]

- name: MetalLB
  repository: metallb/metallb
  groups: [metallb.io]
  folder: config/crd/bases
  since: 0.13.0
  images: [metallb/controller]
  charts: [metallb]

- name: Envoy Gateway
  repository: envoyproxy/gateway
  groups: [gateway.envoyproxy.io]
  asset: install.yaml
  images: [envoyproxy/gateway]
  charts: [gateway-helm]

- name: Rook
  repository: rook/rook
  groups: [ceph.rook.io, objectbucket.io]
  file: deploy/examples/crds.yaml
  since: 1.8.0
  images: [rook/ceph]
  charts: [rook-ceph]

- name: CSI snapshotter
  repository: kubernetes-csi/external-snapshotter
  groups: [snapshot.storage.k8s.io, groupsnapshot.storage.k8s.io]
  folder: client/config/crd
  since: 3.0.0
  images: [sig-storage/snapshot-controller]

- name: VolSync
  repository: backube/volsync
  groups: [volsync.backube]
  folder: config/crd/bases
  images: [backube/volsync]

- name: Longhorn
  repository: longhorn/longhorn
  groups: [longhorn.io]
  file: deploy/longhorn.yaml
  images: [longhornio/longhorn-manager]
  charts: [longhorn]

- name: Flagger
  repository: fluxcd/flagger
  groups: [flagger.app]
  file: artifacts/flagger/crd.yaml
  images: [fluxcd/flagger]
  charts: [flagger]
