name: cluster-api
description: What Cluster API refuses, or quietly reads in another way than it is written.
checkedAgainst:
  - {repository: "https://github.com/kubernetes-sigs/cluster-api", release: v1.10.4}
  - {repository: "https://github.com/kubernetes-sigs/cluster-api", release: v1.11.0}
holdsData:
  - {group: cluster.x-k8s.io, kind: Cluster, what: "its control plane, its machines and all that they store"}
rules:
  # A Cluster's class (`classNamespace`, `classRef.namespace`) may live anywhere, so it is left out.
  - id: same-namespace
    summary: A reference stays in the namespace of the object that holds it.
    message: Cluster API refuses this through 1.10. From 1.11 it silently looks in the object's own namespace.
    help: Put the referenced object in the same namespace, and drop `namespace` from the reference.
    cases:
      - match: {group: cluster.x-k8s.io, kind: Cluster}
        sameNamespace:
          - spec.infrastructureRef.namespace
          - spec.controlPlaneRef.namespace
          - spec.topology.controlPlane.machineHealthCheck.remediationTemplate.namespace
          - spec.topology.workers.machineDeployments[*].machineHealthCheck.remediationTemplate.namespace
      - match: {group: cluster.x-k8s.io, kind: ClusterClass}
        sameNamespace:
          - spec.infrastructure.ref.namespace
          - spec.controlPlane.ref.namespace
          - spec.controlPlane.machineInfrastructure.ref.namespace
          - spec.controlPlane.machineHealthCheck.remediationTemplate.namespace
          - spec.workers.machineDeployments[*].template.bootstrap.ref.namespace
          - spec.workers.machineDeployments[*].template.infrastructure.ref.namespace
          - spec.workers.machineDeployments[*].machineHealthCheck.remediationTemplate.namespace
          - spec.workers.machinePools[*].template.bootstrap.ref.namespace
          - spec.workers.machinePools[*].template.infrastructure.ref.namespace
      - match: {group: cluster.x-k8s.io, kind: Machine}
        sameNamespace: [spec.bootstrap.configRef.namespace, spec.infrastructureRef.namespace]
      - match: {group: cluster.x-k8s.io, kind: MachinePool}
        sameNamespace: &template
          - spec.template.spec.bootstrap.configRef.namespace
          - spec.template.spec.infrastructureRef.namespace
      # The 1.10 webhooks of these two let it through; the harm comes from their controllers.
      - match: {group: cluster.x-k8s.io, kind: [MachineSet, MachineDeployment]}
        sameNamespace: *template
        message: >-
          Through 1.10 Cluster API gives that template an owner in another namespace, which Kubernetes
          does not allow. From 1.11 it silently looks in the object's own namespace.
      - match: {group: cluster.x-k8s.io, kind: MachineHealthCheck}
        sameNamespace: spec.remediationTemplate.namespace
      - match: {group: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane}
        sameNamespace: spec.machineTemplate.infrastructureRef.namespace
    examples:
      pass:
        - name: its own namespace, written or omitted
          object: &cluster
            apiVersion: cluster.x-k8s.io/v1beta1
            kind: Cluster
            metadata: {name: shop, namespace: blue}
            spec:
              infrastructureRef: &here {name: shop, namespace: blue}
              controlPlaneRef: {name: shop}
        - name: a class in another namespace
          object: {<<: *cluster, spec: {topology: {class: small, classNamespace: classes, version: v1.33.0}}}
        - name: a class in another namespace, in v1beta2
          object:
            <<: *cluster
            apiVersion: cluster.x-k8s.io/v1beta2
            spec: {topology: {classRef: {name: small, namespace: classes}, version: v1.33.0}}
      fail:
        - object: {<<: *cluster, spec: {infrastructureRef: *here, controlPlaneRef: &away {name: shop, namespace: green}}}
          field: spec.controlPlaneRef.namespace
          severity: error
          says: [blue, green]
        - name: the namespace is only set at apply time
          object: {<<: *cluster, metadata: {name: shop}, spec: {infrastructureRef: *away}}
          severity: warning
        - object:
            <<: *cluster
            kind: ClusterClass
            spec:
              workers:
                machinePools:
                  - {class: small, template: {bootstrap: {ref: *here}, infrastructure: {ref: *here}}}
                  - {class: large, template: {bootstrap: {ref: *away}, infrastructure: {ref: *here}}}
          field: spec.workers.machinePools[1].template.bootstrap.ref.namespace
        - object: {<<: *cluster, kind: Machine, spec: &machine {bootstrap: {configRef: *away}, infrastructureRef: *here}}
          field: spec.bootstrap.configRef.namespace
        - object: {<<: *cluster, kind: MachinePool, spec: {template: {spec: *machine}}}
          field: spec.template.spec.bootstrap.configRef.namespace
        - object: {<<: *cluster, kind: MachineDeployment, spec: {template: {spec: {infrastructureRef: *away}}}}
          field: spec.template.spec.infrastructureRef.namespace
        - object: {<<: *cluster, kind: MachineHealthCheck, spec: {remediationTemplate: *away}}
          field: spec.remediationTemplate.namespace
        - object:
            <<: *cluster
            apiVersion: controlplane.cluster.x-k8s.io/v1beta1
            kind: KubeadmControlPlane
            spec: {machineTemplate: {infrastructureRef: *away}}
          field: spec.machineTemplate.infrastructureRef.namespace
