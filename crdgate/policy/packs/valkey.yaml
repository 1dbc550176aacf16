name: valkey
description: What the Valkey operator ignores or cannot build, and where its releases moved fields.
checkedAgainst: {repository: https://github.com/valkey-io/valkey-operator, release: v0.5.0}

moves:
  # 0.4. It also made podDisruptionBudget a mapping, but renamed the value Managed, so that is no plain move.
  - {group: valkey.io, kind: ValkeyCluster, from: spec.affinity, to: spec.scheduling.affinity}
  - {group: valkey.io, kind: ValkeyCluster, from: spec.nodeSelector, to: spec.scheduling.nodeSelector}
  - {group: valkey.io, kind: ValkeyCluster, from: spec.tolerations, to: spec.scheduling.tolerations}
  - {group: valkey.io, kind: ValkeyCluster, from: spec.topologySpreadConstraints, to: spec.scheduling.topologySpreadConstraints}
  # 0.5
  - {group: valkey.io, kind: ValkeyCluster, from: spec.tls, to: spec.networking.tls}

consequences:
  - {group: valkey.io, kind: ValkeyCluster, field: spec.tls, topic: tls, effect: &plaintext "would restart without TLS, in plaintext"}
  - {group: valkey.io, kind: ValkeyCluster, field: spec.networking.tls, topic: tls, effect: *plaintext}

holdsData:
  - group: valkey.io
    kind: [ValkeyCluster, ValkeyNode]
    when: {spec.persistence.reclaimPolicy: [Delete]}
    what: the claims that hold its keys

rules:
  - id: config-overridden
    summary: A setting that the operator manages cannot be changed in spec.config.
    match: &clusters {group: valkey.io, kind: ValkeyCluster}
    severity: warning
    cel:
      forEach: spec.config
      variables:
        always: >-
          {'aclfile': '/config/users/users.acl', 'dir': '/data', 'cluster-config-file': '/data/nodes.conf',
           'cluster-enabled': 'yes', 'protected-mode': 'no', 'cluster-node-timeout': '2000',
           'cluster-allow-replica-migration': 'no', 'cluster-replica-validity-factor': '0',
           'shutdown-on-sigterm': 'failover'}
        withTLS: >-
          {'port': '0', 'tls-port': '6379', 'tls-cluster': 'yes', 'tls-replication': 'yes',
           'tls-auth-clients': 'optional', 'tls-cert-file': '/tls/tls.crt', 'tls-key-file': '/tls/tls.key',
           'tls-ca-cert-file': '/tls/ca.crt'}
        hasTLS: has(object.spec.tls) || object.spec.?networking.?tls.hasValue()
        lost: >-
          (variables.hasTLS ? [variables.always, variables.withTLS] : [variables.always]).map(own,
            own.filter(k, k in self && self[k] != own[k]).map(k, k + ' stays ' + own[k])).flatten().sort()
      expression: size(variables.lost) == 0
      messageExpression: "'Whatever spec.config says, ' + variables.lost.join(', and ') + '.'"
    message: The operator writes its own value after yours, and Valkey takes the last.
    help: Remove the setting, and do not rely on it.
    examples:
      pass:
        - object: &cache
            apiVersion: valkey.io/v1alpha1
            kind: ValkeyCluster
            metadata: {name: cache, namespace: shop}
            spec: {shards: 1}
        - object: {<<: *cache, spec: {shards: 1, config: {maxmemory: 1gb, cluster-enabled: "yes", tls-auth-clients: "yes"}}}
      fail:
        - object: {<<: *cache, spec: {shards: 1, config: {cluster-node-timeout: "15000"}}}
          says: [cluster-node-timeout stays 2000]
        - name: client certificates cannot be demanded
          object:
            <<: *cache
            spec: {shards: 1, networking: {tls: {certificate: {secretName: cert}}}, config: {tls-auth-clients: "yes"}}
          says: [tls-auth-clients stays optional]

  - id: exporter-off
    summary: Settings for the metrics exporter come with `enabled`.
    match: *clusters
    severity: warning
    cel:
      forEach: spec.exporter
      expression: has(self.enabled) || size(self) == 0
      messageExpression: "'spec.exporter has settings, but is not enabled.'"
    message: The exporter is on by default only while spec.exporter is left out. These pods will run without it.
    help: Set spec.exporter.enabled.
    examples:
      pass:
        - object: *cache
        - object: {<<: *cache, spec: {shards: 1, exporter: {enabled: false}}}
        - object: {<<: *cache, spec: {shards: 1, exporter: {enabled: true, image: registry.example.com/exporter}}}
      fail: [{object: {<<: *cache, spec: {shards: 1, exporter: {image: registry.example.com/exporter}}}, field: spec.exporter}]

  - id: password-unused
    summary: A user with nopass or resetpass has no use for a password.
    match: *clusters
    severity: warning
    help: Remove passwordSecret, or the flag.
    message: The operator does not read this Secret.
    cases:
      - when: {"spec.users[*].nopass": true, "spec.users[*].resetpass": {set: false}}
        unused: spec.users[*].passwordSecret
        message: The operator does not read this Secret, and any password will log this user in.
      - when: {"spec.users[*].resetpass": true}
        unused: spec.users[*].passwordSecret
    examples:
      pass:
        - object: {<<: *cache, spec: {shards: 1, users: [{name: guest, nopass: true}, {name: app, passwordSecret: {name: app}}]}}
      fail:
        - object: {<<: *cache, spec: {shards: 1, users: [{name: app, nopass: true, passwordSecret: {name: app}}]}}
          says: [any password]
        - object: {<<: *cache, spec: {shards: 1, users: [{name: app, resetpass: true, passwordSecret: {name: app}}]}}

  - id: grace-period
    summary: A pod gets long enough to hand its shard over before it is killed.
    match: *clusters
    severity: warning
    cel:
      forEach: spec.terminationGracePeriodSeconds
      variables:
        written: string(object.spec.?config[?'cluster-manual-failover-timeout'].orValue('')).trim()
        milliseconds: "variables.written.matches('^[+]?0*[1-9][0-9]{0,15}$') ? int(variables.written) : 5000"
        needed: (variables.milliseconds + 999) / 1000 + 10
      expression: self >= variables.needed
      messageExpression: "'A failover needs ' + string(variables.needed) + ' seconds, and the pod gets ' + string(self) + '.'"
    message: The operator keeps your value and reports GracePeriodTooShort. A primary may be killed during its handover.
    help: Leave it out, or allow 10 seconds more than cluster-manual-failover-timeout.
    examples:
      pass: [{object: *cache}, {object: {<<: *cache, spec: {shards: 1, terminationGracePeriodSeconds: 15}}}]
      fail:
        - object: {<<: *cache, spec: {shards: 1, terminationGracePeriodSeconds: 14}}
        - object: {<<: *cache, spec: {shards: 1, terminationGracePeriodSeconds: 30, config: {cluster-manual-failover-timeout: "20001"}}}
          says: [31 seconds]

  - id: spread-selector
    summary: A topology spread constraint says which pods it counts.
    match: *clusters
    severity: warning
    cel:
      forEach: spec.scheduling.topologySpreadConstraints[*]
      expression: has(self.labelSelector)
      messageExpression: "'This topology spread constraint has no labelSelector.'"
    message: Since 0.4 the operator adds no labelSelector, so this constraint counts no pods and spreads nothing.
    help: Add a labelSelector, such as the label valkey.io/cluster with this cluster's name.
    examples:
      pass:
        - object:
            <<: *cache
            spec:
              shards: 1
              scheduling:
                topologySpreadConstraints:
                  - <<: &racks {maxSkew: 1, topologyKey: example.com/rack, whenUnsatisfiable: DoNotSchedule}
                    labelSelector: {matchLabels: {valkey.io/cluster: cache}}
      fail: [{object: {<<: *cache, spec: {shards: 1, scheduling: {topologySpreadConstraints: [*racks]}}}}]

  - id: service-name
    summary: A cluster's name makes a valid name for its Service.
    match: *clusters
    cel:
      forEach: metadata.name
      expression: size(self) <= 56 && !self.contains('.')
      messageExpression: "'valkey-' + self + ' is not a valid name for a Service.'"
    message: The operator cannot create the Service valkey-NAME, so the cluster will never start.
    help: Choose a name with no dot, and of at most 56 characters.
    examples:
      pass: [{object: *cache}]
      fail:
        - object: {<<: *cache, metadata: {name: cache.shop}}
        - object: {<<: *cache, metadata: {name: a23456789-123456789-123456789-123456789-123456789-1234567}}
