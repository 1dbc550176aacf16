name: config-sync
description: What Config Sync refuses or ignores in a RootSync or RepoSync. A refused one is stored, then stalls.
checkedAgainst: {repository: https://github.com/GoogleContainerTools/kpt-config-sync, release: v1.22.0}
rules:
  - id: source-required
    summary: The source type's own block is there, and says where the source is.
    match: &syncs {group: configsync.gke.io, kind: [RootSync, RepoSync]}
    message: Config Sync will stall, and sync nothing.
    help: Fill it in, or set spec.sourceType to the source that you mean. It is git unless you say otherwise.
    cases:
      - when: {spec.sourceType: &git {in: git, default: git}, spec.git: {present: false}}
        requires: spec.git
      - when: {spec.sourceType: oci, spec.oci: {present: false}}
        requires: spec.oci
      - when: {spec.sourceType: helm, spec.helm: {present: false}}
        requires: spec.helm
      # The CRD requires these four, but lets them be empty.
      - when: {spec.sourceType: *git, spec.git.repo: {present: true}}
        requires: spec.git.repo
      - when: {spec.sourceType: oci, spec.oci.image: {present: true}}
        requires: spec.oci.image
      - when: {spec.sourceType: helm, spec.helm.repo: {present: true}}
        requires: spec.helm.repo
      - when: {spec.sourceType: helm, spec.helm.chart: {present: true}}
        requires: spec.helm.chart
    examples:
      pass:
        - object: &root
            apiVersion: configsync.gke.io/v1beta1
            kind: RootSync
            metadata: {name: platform, namespace: config-management-system}
            spec: {git: &repo {repo: "https://git.example.com/platform", auth: none}}
        - object: &team
            apiVersion: configsync.gke.io/v1alpha1
            kind: RepoSync
            metadata: {name: apps, namespace: shop}
            spec: {sourceType: oci, oci: &image {image: registry.example.com/apps, auth: none}}
        - object:
            <<: *root
            spec: {sourceType: helm, helm: &chart {repo: "oci://registry.example.com/charts", chart: web, auth: none}}
      fail:
        - {name: git is the default, object: {<<: *root, spec: {oci: *image}}, field: spec.git}
        - {object: {<<: *team, spec: {sourceType: oci, git: *repo}}, field: spec.oci}
        - {object: {<<: *team, spec: {sourceType: helm}}, field: spec.helm}
        - {object: {<<: *root, spec: {git: {<<: *repo, repo: ""}}}, field: spec.git.repo}
        - {object: {<<: *root, spec: {sourceType: oci, oci: {<<: *image, image: ""}}}, field: spec.oci.image}
        - {object: {<<: *root, spec: {sourceType: helm, helm: {<<: *chart, repo: ""}}}, field: spec.helm.repo}
        - {object: {<<: *root, spec: {sourceType: helm, helm: {<<: *chart, chart: ""}}}, field: spec.helm.chart}

  - id: source-unused
    summary: The block of another source type does nothing.
    match: *syncs
    severity: warning
    message: Config Sync ignores this block.
    help: Remove it, or set spec.sourceType to use it.
    cases:
      - {when: {spec.sourceType: [oci, helm]}, unused: spec.git}
      - {when: {spec.sourceType: {in: [git, helm], default: git}}, unused: spec.oci}
      - {when: {spec.sourceType: {in: [git, oci], default: git}}, unused: spec.helm}
    examples:
      pass: [{object: *root}, {object: *team}]
      fail:
        - {object: {<<: *root, spec: {git: *repo, oci: *image}}, field: spec.oci, severity: warning}
        - {object: {<<: *team, spec: {sourceType: helm, helm: *chart, git: *repo}}, field: spec.git}
        - {object: {<<: *team, spec: {sourceType: oci, oci: *image, helm: *chart}}, field: spec.helm}

  - id: secret-required
    summary: An auth type that reads credentials names their Secret.
    match: *syncs
    message: Config Sync will stall, and sync nothing.
    help: Name the Secret that holds the credentials, or choose an auth type that needs none.
    cases:
      - when: {spec.sourceType: *git, spec.git.auth: [ssh, cookiefile, token, githubapp]}
        requires: spec.git.secretRef.name
      - when: {spec.sourceType: helm, spec.helm.auth: token}
        requires: spec.helm.secretRef.name
    examples:
      pass:
        - object: &keyed {<<: *root, spec: {git: {<<: *repo, auth: ssh, secretRef: {name: key}}}}
        - name: a block that is not in use is not checked
          object: {<<: *team, spec: {sourceType: oci, oci: *image, git: {<<: *repo, auth: ssh}}}
      fail:
        - {object: {<<: *root, spec: {git: {<<: *repo, auth: githubapp}}}, says: [secretRef, githubapp]}
        - object: {<<: *team, spec: {git: {<<: *repo, auth: cookiefile, secretRef: {name: ""}}}}
        - object: {<<: *team, spec: {sourceType: helm, helm: {<<: *chart, auth: token}}}

  - id: secret-unused
    summary: An auth type that reads no credentials names no Secret.
    match: *syncs
    message: Config Sync refuses a secretRef that it has no use for. It will stall, and sync nothing.
    help: Remove secretRef, or choose an auth type that reads it.
    cases:
      - when: {spec.sourceType: *git, spec.git.auth: [none, gcenode, gcpserviceaccount]}
        unused: spec.git.secretRef
      - when: {spec.sourceType: helm, spec.helm.auth: [none, gcenode, gcpserviceaccount, k8sserviceaccount]}
        unused: spec.helm.secretRef
    examples:
      pass:
        - object: *keyed
        - {name: an empty name is none, object: {<<: *root, spec: {git: {<<: *repo, secretRef: {name: ""}}}}}
        - object: {<<: *root, spec: {git: *repo, helm: {<<: *chart, secretRef: {name: key}}}}
      fail:
        - object: {<<: *root, spec: {git: {<<: *repo, auth: gcenode, secretRef: {name: key}}}}
          field: spec.git.secretRef
        - object: {<<: *team, spec: {sourceType: helm, helm: {<<: *chart, auth: k8sserviceaccount, secretRef: {name: key}}}}
          field: spec.helm.secretRef

  - id: email-required
    summary: Auth by a Google service account names that account.
    match: *syncs
    message: Config Sync will stall, and sync nothing.
    help: Give the account's address, as NAME@PROJECT.iam.gserviceaccount.com.
    cases:
      - when: &git-account {spec.sourceType: *git, spec.git.auth: gcpserviceaccount}
        requires: spec.git.gcpServiceAccountEmail
      - when: &oci-account {spec.sourceType: oci, spec.oci.auth: gcpserviceaccount}
        requires: spec.oci.gcpServiceAccountEmail
      - when: &helm-account {spec.sourceType: helm, spec.helm.auth: gcpserviceaccount}
        requires: spec.helm.gcpServiceAccountEmail
    examples:
      pass:
        - object: &by-account
            <<: *root
            spec:
              git: {<<: *repo, auth: gcpserviceaccount, gcpServiceAccountEmail: &email reader@shop.iam.gserviceaccount.com}
        - object: {<<: *root, spec: {git: *repo, oci: {<<: *image, auth: gcpserviceaccount}}}
      fail:
        - object: &no-email {<<: *root, spec: {git: {<<: *repo, auth: gcpserviceaccount}}}
        - object: {<<: *team, spec: {sourceType: oci, oci: {<<: *image, auth: gcpserviceaccount}}}
        - object: {<<: *team, spec: {sourceType: helm, helm: {<<: *chart, auth: gcpserviceaccount}}}

  - id: email-format
    summary: A Google service account's address has the form that Config Sync takes.
    match: *syncs
    message: Config Sync refuses this service account address. It will stall, and sync nothing.
    help: Write NAME@PROJECT.iam.gserviceaccount.com, where NAME has 6 to 30 characters.
    cases:
      - when: *git-account
        cel:
          forEach: spec.git.gcpServiceAccountEmail
          expression: &well-formed self == '' || self.matches('^[^@]{6,30}@[^@]*[.]iam[.]gserviceaccount[.]com$')
          messageExpression: &address "'gcpServiceAccountEmail is ' + self + '.'"
      - when: *oci-account
        cel: {forEach: spec.oci.gcpServiceAccountEmail, expression: *well-formed, messageExpression: *address}
      - when: *helm-account
        cel: {forEach: spec.helm.gcpServiceAccountEmail, expression: *well-formed, messageExpression: *address}
    examples:
      pass:
        - object: *by-account
        - object: *no-email
        - {name: an unused address is not checked, object: {<<: *root, spec: {git: {<<: *repo, gcpServiceAccountEmail: x}}}}
      fail:
        - name: too short
          object:
            <<: *root
            spec: {git: {<<: *repo, auth: gcpserviceaccount, gcpServiceAccountEmail: short@shop.iam.gserviceaccount.com}}
        - object:
            <<: *team
            spec: {sourceType: oci, oci: {<<: *image, auth: gcpserviceaccount, gcpServiceAccountEmail: reader@example.com}}
        - object:
            <<: *team
            spec: {sourceType: helm, helm: {<<: *chart, auth: gcpserviceaccount, gcpServiceAccountEmail: reader}}

  - id: email-unused
    summary: A Google service account is only named for the auth type gcpserviceaccount.
    match: *syncs
    severity: warning
    message: Config Sync tolerates it, but only binds to that account when auth is gcpserviceaccount.
    help: Remove it, or set auth to gcpserviceaccount.
    cases:
      - when: {spec.sourceType: *git, spec.git.auth: {notIn: gcpserviceaccount}}
        unused: spec.git.gcpServiceAccountEmail
      - when: {spec.sourceType: oci, spec.oci.auth: {notIn: gcpserviceaccount}}
        unused: spec.oci.gcpServiceAccountEmail
      - when: {spec.sourceType: helm, spec.helm.auth: {notIn: gcpserviceaccount}}
        unused: spec.helm.gcpServiceAccountEmail
    examples:
      pass:
        - object: *by-account
        - object: {<<: *root, spec: {git: *repo, oci: {<<: *image, gcpServiceAccountEmail: *email}}}
      fail:
        - {object: {<<: *root, spec: {git: {<<: *repo, gcpServiceAccountEmail: *email}}}, severity: warning}
        - object: {<<: *team, spec: {sourceType: oci, oci: {<<: *image, gcpServiceAccountEmail: *email}}}
        - object: {<<: *team, spec: {sourceType: helm, helm: {<<: *chart, gcpServiceAccountEmail: *email}}}

  - id: proxy-unused
    summary: A git proxy goes only with an auth type that can use it.
    match: *syncs
    when: {spec.sourceType: *git, spec.git.auth: [ssh, gcenode, gcpserviceaccount]}
    unused: spec.git.proxy
    message: Config Sync refuses a proxy with this auth type. It will stall, and sync nothing.
    help: Remove the proxy, or set auth to none, cookiefile, token or githubapp.
    examples:
      pass: [{object: {<<: *root, spec: {git: {<<: *repo, proxy: "https://proxy.example.com"}}}}]
      fail: [{object: {<<: *root, spec: {git: {<<: *repo, auth: gcenode, proxy: "https://proxy.example.com"}}}}]

  - id: chart-name
    summary: A chart's name has no slash.
    match: *syncs
    when: {spec.sourceType: helm}
    cel:
      forEach: spec.helm.chart
      expression: "!self.contains('/')"
      messageExpression: "'spec.helm.chart is ' + self + '.'"
    message: Config Sync refuses a slash in spec.helm.chart. It will stall, and sync nothing.
    help: Move everything up to the last slash to the end of spec.helm.repo.
    examples:
      pass:
        - object: &charted {<<: *root, spec: {sourceType: helm, helm: *chart}}
      fail: [{object: {<<: *team, spec: {sourceType: helm, helm: {<<: *chart, chart: shop/web}}}, field: spec.helm.chart}]

  - id: chart-namespace
    summary: A RootSync gives its chart a namespace or a deployNamespace, not both.
    match: &roots {group: configsync.gke.io, kind: RootSync}
    when: {spec.sourceType: helm, spec.helm.namespace: {set: true}}
    unused: spec.helm.deployNamespace
    message: Config Sync refuses the two together. It will stall, and sync nothing.
    help: Keep one of spec.helm.namespace and spec.helm.deployNamespace.
    examples:
      pass: [{object: {<<: *root, spec: {sourceType: helm, helm: {<<: *chart, deployNamespace: shop}}}}]
      fail: [{object: {<<: *root, spec: {sourceType: helm, helm: {<<: *chart, namespace: shop, deployNamespace: shop}}}}]

  - id: values-file
    summary: Each values file names a ConfigMap, which is immutable and has the key.
    match: *syncs
    when: {spec.sourceType: helm}
    message: Config Sync will stall, and sync nothing.
    help: "Name a ConfigMap in the same namespace that has `immutable: true`, and the values under dataKey (values.yaml by default)."
    cases:
      - cel:
          forEach: spec.helm.valuesFileRefs[*]
          expression: self.?name.orValue('') != ''
          messageExpression: "'An entry of spec.helm.valuesFileRefs has no name.'"
      # A ConfigMap that the target lacks may come from another repository.
      - cel:
          forEach: spec.helm.valuesFileRefs[*]
          others: {maps: {group: "", kind: ConfigMap}}
          variables:
            key: "self.?dataKey.orValue('') == '' ? 'values.yaml' : self.dataKey"
            named: >-
              others.maps.filter(m, m.metadata.?name.orValue('') == self.?name.orValue('') &&
                m.metadata.?namespace.orValue('') == object.metadata.?namespace.orValue(''))
            frozen: variables.named.filter(m, m.?immutable.orValue(false) == true)
          expression: size(variables.named) == 0 || variables.frozen.exists(m, variables.key in m.?data.orValue({}))
          messageExpression: >-
            'The ConfigMap ' + self.name +
            (size(variables.frozen) == 0 ? ' is not immutable.' : ' has no key ' + variables.key + '.')
    examples:
      pass:
        - object: *charted
        - name: the ConfigMap lives elsewhere
          object: &valued {<<: *team, spec: {sourceType: helm, helm: {<<: *chart, valuesFileRefs: [{name: sizes}]}}}
        - object: *valued
          others:
            - &values
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: sizes, namespace: shop}
              immutable: true
              data: {values.yaml: "replicas: 2"}
        - object: *valued
          others: [{<<: *values, immutable: false, metadata: {name: sizes, namespace: other}}]
      fail:
        - object: {<<: *team, spec: {sourceType: helm, helm: {<<: *chart, valuesFileRefs: [{dataKey: a.yaml}]}}}
        - {object: *valued, others: [{<<: *values, immutable: false}], says: [sizes, immutable]}
        - {object: *valued, others: [{<<: *values, data: {other.yaml: ""}}], says: [values.yaml]}

  - id: namespace
    summary: A RootSync lives in config-management-system, and a RepoSync anywhere else.
    match: *syncs
    message: Config Sync serves a RootSync only in config-management-system, and a RepoSync only outside it.
    help: Change metadata.namespace, or the kind.
    cases:
      - match: {kind: RootSync}
        cel:
          expression: object.metadata.?namespace.orValue('') == 'config-management-system'
          messageExpression: >-
            has(object.metadata.namespace) ? 'This RootSync is in the namespace ' + object.metadata.namespace + '.' :
            'This RootSync names no namespace.'
          field: metadata.namespace
      - match: {kind: RepoSync}
        cel:
          expression: object.metadata.?namespace.orValue('') != 'config-management-system'
          messageExpression: "'This RepoSync is in the namespace config-management-system.'"
          field: metadata.namespace
    examples:
      pass: [{object: *root}, {object: *team}]
      fail:
        - {object: {<<: *root, metadata: {name: platform, namespace: shop}}, severity: error}
        - {name: set at apply time, object: {<<: *root, metadata: {name: platform}}, severity: warning}
        - object: {<<: *team, metadata: {name: apps, namespace: config-management-system}}

  - id: name-length
    summary: A RootSync's name has at most 38 characters, and a RepoSync's name and namespace at most 45 together.
    match: *syncs
    message: Config Sync will stall, and sync nothing.
    help: Shorten the name.
    cases:
      - match: {kind: RootSync}
        cel:
          forEach: metadata.name
          expression: size(self) <= 38
          messageExpression: "'The name has ' + string(size(self)) + ' characters, and the limit is 38.'"
      - match: {kind: RepoSync}
        cel:
          forEach: metadata.name
          variables: {length: "size(self) + size(object.metadata.?namespace.orValue(''))"}
          expression: variables.length <= 45
          messageExpression: "'Name and namespace have ' + string(variables.length) + ' characters, and the limit is 45.'"
    examples:
      pass:
        - object: {<<: *root, metadata: {name: a23456789-123456789-123456789-12345678}}
        - object: {<<: *team, metadata: {name: a23456789-123456789-123456789-123456789-1, namespace: shop}}
      fail:
        - object: {<<: *root, metadata: {name: a23456789-123456789-123456789-123456789}}
        - object: {<<: *team, metadata: {name: a23456789-123456789-123456789-123456789-12, namespace: shop}}

  - id: deletion-policy
    summary: The deletion propagation annotation is Foreground or Orphan.
    match: *syncs
    cel:
      forEach: metadata.annotations["configsync.gke.io/deletion-propagation-policy"]
      expression: self in ['Foreground', 'Orphan']
      messageExpression: "'The deletion propagation policy is ' + strings.quote(self) + '.'"
    message: Config Sync knows no such deletion propagation policy. It will stall, and sync nothing.
    help: Write Foreground or Orphan, with the capital.
    examples:
      pass:
        - object: *root
        - object: {<<: *team, metadata: {name: apps, annotations: {configsync.gke.io/deletion-propagation-policy: Orphan}}}
      fail:
        - object: {<<: *team, metadata: {name: apps, annotations: {configsync.gke.io/deletion-propagation-policy: orphan}}}

  - id: role-namespace
    summary: A RootSync that binds a Role says in which namespace.
    match: *roots
    when: {"spec.override.roleRefs[*].kind": Role}
    requires: spec.override.roleRefs[*].namespace
    message: Config Sync will stall, and sync nothing.
    help: Give the Role's namespace, or bind a ClusterRole.
    examples:
      pass:
        - object:
            <<: *root
            spec: {git: *repo, override: {roleRefs: [{kind: ClusterRole, name: view}, {kind: Role, name: edit, namespace: shop}]}}
      fail:
        - object: {<<: *root, spec: {git: *repo, override: {roleRefs: [{kind: ClusterRole, name: view}, {kind: Role, name: edit}]}}}
          field: spec.override.roleRefs[1].namespace

  - id: negative-resources
    summary: A container's resources are not negative.
    match: *syncs
    cel:
      forEach:
        - spec.override.resources[*].cpuRequest
        - spec.override.resources[*].cpuLimit
        - spec.override.resources[*].memoryRequest
        - spec.override.resources[*].memoryLimit
      expression: "!isQuantity(string(self)) || !quantity(string(self)).isLessThan(quantity('0'))"
      messageExpression: "'The amount is ' + string(self) + '.'"
    message: Config Sync refuses a negative request or limit. It will stall, and sync nothing.
    help: Give a positive amount, or leave it out.
    examples:
      pass: [{object: {<<: *root, spec: {git: *repo, override: {resources: [{cpuLimit: 1, memoryLimit: 1Gi}]}}}}]
      fail:
        - object: {<<: *root, spec: {git: *repo, override: {resources: [{cpuRequest: -1}]}}}
        - object: {<<: *team, spec: {git: *repo, override: {resources: [{memoryLimit: -1Gi}]}}}
