name: elastic
description: What Elastic Cloud on Kubernetes refuses, in its webhook or when it reconciles.
checkedAgainst: {repository: https://github.com/elastic/cloud-on-k8s, release: v3.1.0}
holdsData:
  - group: elasticsearch.k8s.elastic.co
    kind: Elasticsearch
    when: {spec.volumeClaimDeletePolicy: {notIn: [DeleteOnScaledownOnly]}}
    what: the claims that hold its indices
rules:
  - id: no-downgrade
    summary: A version never goes down, unless the operator's annotation allows it.
    match:
      group: "*.k8s.elastic.co"
      kind: [Elasticsearch, Kibana, ApmServer, EnterpriseSearch, Beat, Agent, Logstash]
      operation: update
    cel:
      forEach: spec.version
      variables:
        # The webhook for Elasticsearch v1beta1 does not read the annotation.
        allowed: &allowed >-
          object.apiVersion != 'elasticsearch.k8s.elastic.co/v1beta1' &&
          object.metadata.?annotations[?'eck.k8s.elastic.co/disable-downgrade-validation'].orValue('') == 'true'
      expression: >-
        variables.allowed || oldSelf == null || !isSemver(self) || !isSemver(oldSelf) ||
        !semver(self).isLessThan(semver(oldSelf))
      messageExpression: "'spec.version would go from ' + oldSelf + ' down to ' + self + '.'"
    message: The operator refuses a downgrade.
    help: >-
      Keep the version, or restore a snapshot into a new deployment. To undo an upgrade that never started, set the
      annotation eck.k8s.elastic.co/disable-downgrade-validation to "true".
    examples:
      pass:
        - object: &search
            apiVersion: elasticsearch.k8s.elastic.co/v1
            kind: Elasticsearch
            metadata: &named {name: search, namespace: shop}
            spec: &spec {version: 8.10.0, nodeSets: [&nodes {name: main, count: 3}]}
        - {name: versions are not compared as text, old: &older {<<: *search, spec: {<<: *spec, version: 8.9.2}}, object: *search}
        - old: *search
          object: {<<: *older, metadata: &undo {<<: *named, annotations: {eck.k8s.elastic.co/disable-downgrade-validation: "true"}}}
        - name: the maps server may go back
          old: &maps {apiVersion: maps.k8s.elastic.co/v1alpha1, kind: ElasticMapsServer, metadata: *named, spec: {version: 8.10.0}}
          object: {<<: *maps, spec: {version: 8.9.2}}
      fail:
        - {old: *search, object: *older, field: spec.version, says: [8.10.0, 8.9.2]}
        - {name: only the new object's annotation counts, old: {<<: *search, metadata: *undo}, object: *older}
        - old: {<<: *search, apiVersion: elasticsearch.k8s.elastic.co/v1beta1}
          object: {<<: *older, apiVersion: elasticsearch.k8s.elastic.co/v1beta1, metadata: *undo}
        - old: &kibana {apiVersion: kibana.k8s.elastic.co/v1, kind: Kibana, metadata: *named, spec: {version: 8.10.0}}
          object: {<<: *kibana, spec: {version: 8.10.0-SNAPSHOT}}

  - id: upgrade-path
    summary: Elasticsearch enters 8 from 7.17, and 9 from 8.18 or later, and never returns to an earlier major version.
    match: {group: elasticsearch.k8s.elastic.co, kind: Elasticsearch, operation: update}
    cel:
      forEach: spec.version
      variables:
        allowed: *allowed
        least: "{7: '6.8.0', 8: '7.17.0-1', 9: '8.18.0-1'}[?semver(self).major()].orValue('0.0.0')"
        back: semver(self).major() < semver(oldSelf).major()
      expression: >-
        oldSelf == null || !isSemver(self) || !isSemver(oldSelf) ||
        (variables.back ? !variables.allowed : !semver(oldSelf).isLessThan(semver(variables.least)))
      # Going back works while some node still runs the earlier version, which only the cluster knows.
      warnIf: variables.back
      messageExpression: "'Elasticsearch cannot go from ' + oldSelf + ' straight to ' + self + '.'"
    message: The operator refuses this upgrade path, judging by the oldest node that runs.
    help: Go to the last minor release of the running major version first, and let that finish. No annotation lifts this.
    examples:
      pass:
        - {old: {<<: *search, spec: {<<: *spec, version: 7.17.3}}, object: *search}
        - old: {<<: *search, spec: {<<: *spec, version: 8.18.0}}
          object: &nine {<<: *search, spec: {<<: *spec, version: 9.0.1}}
        - {name: a plain downgrade has its own rule, old: *nine, object: *search}
      fail:
        - {old: *search, object: *nine, severity: error, says: [8.10.0, 9.0.1]}
        - {old: {<<: *search, spec: {<<: *spec, version: 7.16.3}}, object: *search}
        - {old: *nine, object: {<<: *search, metadata: *undo}, severity: warning}

  - id: no-volume-shrink
    summary: A volume claim never asks for less storage, unless an autoscaler manages the cluster.
    match: {operation: update}
    message: The operator refuses to shrink a volume.
    help: Keep the size, or replace the Logstash with a new one.
    cases:
      - match: &elasticsearch {group: elasticsearch.k8s.elastic.co, kind: Elasticsearch}
        help: >-
          Keep the size, or rename the nodeSet, which moves its data to new volumes. Exempt this if it undoes an expansion
          that never reached the StatefulSet, or if an ElasticsearchAutoscaler from another repository manages the cluster.
        cel:
          # Claims pair by position, as the operator compares them; nodeSets pair by name.
          forEach: spec.nodeSets[*].volumeClaimTemplates[*]
          field: &storage spec.resources.requests.storage
          others: &autoscalers {autoscalers: {group: autoscaling.k8s.elastic.co, kind: ElasticsearchAutoscaler}}
          variables:
            # A namespace that is set at apply time matches any, so no failure depends on it. Reading it by index
            # keeps the failure an error.
            excused: &autoscaled >-
              object.apiVersion.endsWith('/v1') && others.autoscalers.exists(a,
                a.?spec.?elasticsearchRef.?name.orValue('') == object.metadata.name &&
                (!has(a.metadata.namespace) || a.metadata.namespace == object.metadata[?'namespace'].orValue(a.metadata.namespace)))
            now: &now string(self.?spec.?resources.?requests.?storage.orValue(''))
            before: &before >-
              oldSelf == null || oldSelf.?metadata.?name != self.?metadata.?name ? '' :
              string(oldSelf.?spec.?resources.?requests.?storage.orValue(''))
          expression: >-
            !isQuantity(variables.before) || !isQuantity(variables.now) ||
            !quantity(variables.now).isLessThan(quantity(variables.before)) || variables.excused
          messageExpression: &shrinks >-
            'The storage of the claim ' + self.?metadata.?name.orValue('') + ' would decrease from ' + variables.before +
            ' to ' + variables.now + '.'
      - match: &logstash {group: logstash.k8s.elastic.co, kind: Logstash}
        cel:
          forEach: spec.volumeClaimTemplates[*]
          field: *storage
          variables: {now: *now, before: *before}
          expression: >-
            !isQuantity(variables.before) || !isQuantity(variables.now) ||
            !quantity(variables.now).isLessThan(quantity(variables.before))
          messageExpression: *shrinks
    examples:
      pass:
        - old: &small
            <<: *search
            spec:
              <<: *spec
              nodeSets:
                - &small-nodes
                  <<: *nodes
                  volumeClaimTemplates:
                    - &small-claim {metadata: {name: elasticsearch-data}, spec: {resources: {requests: {storage: 900Gi}}}}
          object: &large
            <<: *search
            spec:
              <<: *spec
              nodeSets:
                - &large-nodes
                  <<: *nodes
                  volumeClaimTemplates:
                    - &large-claim {metadata: {name: elasticsearch-data}, spec: {resources: {requests: {storage: 1Ti}}}}
        - name: a renamed nodeSet gets new volumes
          old: *large
          object: {<<: *search, spec: {<<: *spec, nodeSets: [{<<: *small-nodes, name: next}]}}
        - name: nodeSets in another order
          old: {<<: *search, spec: {<<: *spec, nodeSets: [*large-nodes, {<<: *small-nodes, name: next}]}}
          object: {<<: *search, spec: {<<: *spec, nodeSets: [{<<: *small-nodes, name: next}, *large-nodes]}}
        - old: *large
          object: *small
          others:
            - &autoscaler
              apiVersion: autoscaling.k8s.elastic.co/v1alpha1
              kind: ElasticsearchAutoscaler
              metadata: *named
              spec: {elasticsearchRef: {name: search}}
      fail:
        - old: *large
          object: *small
          field: spec.nodeSets[0].volumeClaimTemplates[0].spec.resources.requests.storage
          severity: error
          says: [1Ti, 900Gi]
        - {old: *large, object: *small, others: [{<<: *autoscaler, metadata: {name: search, namespace: other}}]}
        - name: the namespace does not matter without an autoscaler
          old: {<<: *large, metadata: {name: search}}
          object: {<<: *small, metadata: {name: search}}
          severity: error
        - old: &pipeline
            apiVersion: logstash.k8s.elastic.co/v1alpha1
            kind: Logstash
            metadata: *named
            spec: {version: 8.15.0, volumeClaimTemplates: [*large-claim]}
          object: {<<: *pipeline, spec: {version: 8.15.0, volumeClaimTemplates: [*small-claim]}}

  - id: volume-claims-immutable
    summary: Volume claims are not added, removed or changed, apart from their size.
    match: {operation: update}
    message: The operator refuses any change to volume claim templates but a larger storage request.
    help: Undo the change, or replace the object with a new one.
    cases:
      - match: *elasticsearch
        help: Undo the change, or rename the nodeSet, which moves its data to new volumes.
        cel:
          forEach: spec.nodeSets[*]
          field: volumeClaimTemplates
          others: *autoscalers
          variables:
            excused: *autoscaled
            # Old and new claims without their size. As in the operator, an empty list or map equals an absent one.
            shapes: &shapes >-
              [oldSelf, self].map(side, side.?volumeClaimTemplates.orValue([]).map(c, [
                dyn(c.?metadata.?name.orValue('')), dyn(c.?metadata.?labels.orValue({})),
                dyn(c.?metadata.?annotations.orValue({})), dyn(c.?spec.?accessModes.orValue([])),
                dyn(c.?spec.?volumeName.orValue('')), dyn(c.?spec.?storageClassName), dyn(c.?spec.?volumeMode),
                dyn(c.?spec.?volumeAttributesClassName), dyn(c.?spec.?selector), dyn(c.?spec.?dataSource),
                dyn(c.?spec.?dataSourceRef)]))
          expression: oldSelf == null || variables.shapes[0] == variables.shapes[1] || variables.excused
          messageExpression: "'The volume claims of the nodeSet ' + self.name + ' would change.'"
      - match: *logstash
        cel:
          forEach: spec
          field: volumeClaimTemplates
          variables: {shapes: *shapes}
          expression: oldSelf == null || variables.shapes[0] == variables.shapes[1]
          messageExpression: &changes "'The volume claims would change.'"
      - match: &agent {group: agent.k8s.elastic.co, kind: Agent}
        message: The operator refuses any change to an Agent's volume claim templates, even to their size.
        cel:
          forEach: spec.statefulSet
          field: volumeClaimTemplates
          variables:
            shapes: *shapes
            sizes: >-
              [oldSelf, self].map(side, side.?volumeClaimTemplates.orValue([]).map(c,
                quantity(string(c.?spec.?resources.?requests.?storage.orValue('0')))))
          expression: oldSelf == null || variables.shapes[0] == variables.shapes[1] && variables.sizes[0] == variables.sizes[1]
          messageExpression: *changes
    examples:
      pass:
        - {old: *small, object: *large}
        - {old: *search, object: *small, others: [*autoscaler]}
        - {old: *search, object: {<<: *search, spec: {<<: *spec, nodeSets: [{<<: *small-nodes, name: next}]}}}
        - {old: *search, object: {<<: *search, spec: {<<: *spec, nodeSets: [{<<: *nodes, volumeClaimTemplates: []}]}}}
        - {old: *pipeline, object: *pipeline}
        - old: &collector
            apiVersion: agent.k8s.elastic.co/v1alpha1
            kind: Agent
            metadata: *named
            spec: {version: 8.15.0, statefulSet: {volumeClaimTemplates: [*small-claim]}}
          object: *collector
      fail:
        - {old: *search, object: *small, field: "spec.nodeSets[0].volumeClaimTemplates"}
        - old: *small
          object:
            <<: *search
            spec:
              <<: *spec
              nodeSets:
                - <<: *nodes
                  volumeClaimTemplates: [{<<: *small-claim, spec: {storageClassName: fast, resources: {requests: {storage: 900Gi}}}}]
        - {old: *pipeline, object: {<<: *pipeline, spec: {version: 8.15.0}}}
        - {old: *collector, object: {<<: *collector, spec: {version: 8.15.0, statefulSet: {volumeClaimTemplates: [*large-claim]}}}}

  - id: volume-claim-mounted
    summary: A nodeSet without the claim elasticsearch-data mounts each of its claims.
    match: &elasticsearch-v1 {<<: *elasticsearch, version: v1}
    cel:
      forEach: spec.nodeSets[*]
      field: volumeClaimTemplates
      variables:
        claims: self.?volumeClaimTemplates.orValue([]).map(c, c.?metadata.?name.orValue(''))
        unmounted: >-
          variables.claims.filter(claim, !self.?podTemplate.?spec.?containers.orValue([]).exists(c,
            c.?volumeMounts.orValue([]).exists(m, m.?name.orValue('') == claim)))
      expression: "'elasticsearch-data' in variables.claims || size(variables.unmounted) == 0"
      messageExpression: "'No container mounts the claim ' + variables.unmounted.map(name, strings.quote(name)).join(', ') + '.'"
    message: The operator refuses the cluster.
    help: Name the data claim elasticsearch-data, or mount the claim in podTemplate.
    examples:
      pass:
        - object: *small
        - object:
            <<: *search
            spec:
              <<: *spec
              nodeSets:
                - <<: &misnamed {<<: *nodes, volumeClaimTemplates: [{<<: *small-claim, metadata: {name: data}}]}
                  podTemplate: {spec: {containers: [{name: elasticsearch, volumeMounts: [{name: data, mountPath: /data}]}]}}
      fail: [{object: {<<: *search, spec: {<<: *spec, nodeSets: [*misnamed]}}}]

  - id: version-format
    summary: A version has all three numbers.
    match: &stack
      group: "*.k8s.elastic.co"
      kind: [Elasticsearch, Kibana, ApmServer, EnterpriseSearch, Beat, Agent, Logstash, ElasticMapsServer]
    cel:
      forEach: spec.version
      expression: isSemver(self)
      messageExpression: "'spec.version is ' + strings.quote(self) + '.'"
    message: The operator cannot read spec.version, and refuses the object.
    help: Write MAJOR.MINOR.PATCH with no leading v, as in 8.18.1. An image's tag goes in spec.image.
    examples:
      pass: [{object: *search}, {object: {<<: *kibana, spec: {version: 9.1.0-SNAPSHOT}}}]
      fail: [{object: {<<: *kibana, spec: {version: "8.18"}}}, {object: {<<: *maps, spec: {version: v8.18.1}}}]

  - id: name-length
    summary: A name has at most 36 characters.
    match: *stack
    cel:
      forEach: metadata.name
      expression: size(self) <= 36
      messageExpression: "'The name has ' + string(size(self)) + ' characters, and the limit is 36.'"
    message: The operator refuses the object.
    help: Shorten the name.
    examples:
      pass: [{object: {<<: *search, metadata: {name: a23456789-123456789-123456789-123456}}}]
      fail: [{object: {<<: *kibana, metadata: {name: a23456789-123456789-123456789-1234567}}}]

  - id: node-set-name
    summary: A nodeSet's name is unique, and makes a valid name for its StatefulSet.
    match: *elasticsearch
    cel:
      forEach: spec.nodeSets[*]
      field: name
      variables:
        name: self.?name.orValue('')
        cluster: object.metadata.?name.orValue('')
        # A pod's label of 63 characters holds CLUSTER-es-NODESET, a dash, the ordinal and a hash of 10.
        room: 48 - size(variables.cluster) - size(string(self.?count.orValue(0)))
        fault: >-
          size(object.spec.nodeSets.filter(n, n.?name == self.?name)) > 1 ? 'is used twice' :
          format.dns1123Subdomain().validate(variables.name).hasValue() ? 'is not a lower-case DNS name' :
          size(variables.cluster) <= 36 && size(variables.name) > variables.room ?
            'is over the ' + string(variables.room) + ' characters that the name of the cluster leaves' : ''
      # The CRD itself refuses the first two.
      expression: size(variables.name) > 23 || !variables.name.matches('[a-zA-Z0-9-]') || variables.fault == ''
      messageExpression: "'The nodeSet name ' + variables.name + ' ' + variables.fault + '.'"
    message: The operator refuses the cluster.
    help: Give each nodeSet a short name of its own, in lower case.
    examples:
      pass:
        - object:
            <<: *search
            metadata: &long {name: a23456789-123456789-123456789-123456}
            spec: {<<: *spec, nodeSets: [*nodes, {name: a23456789-1, count: 9}]}
      fail:
        - {object: {<<: *search, spec: {<<: *spec, nodeSets: [*nodes, *nodes]}}, says: [twice]}
        - {object: {<<: *search, spec: {<<: *spec, nodeSets: [{name: hotData, count: 1}]}}, says: [lower-case]}
        - {object: {<<: *search, metadata: *long, spec: {<<: *spec, nodeSets: [{name: a23456789-1, count: 10}]}}, says: ["10 characters"]}

  - id: master-required
    summary: Some node can be elected master.
    match: *elasticsearch-v1
    cel:
      forEach: spec.nodeSets
      variables:
        # Each setting may be dotted or nested. Roles that are not a list are not checked.
        configs: self.filter(n, n.?count.orValue(0) != 0).map(n, n.?config.orValue({}))
      expression: >-
        size(self) == 0 || variables.configs.exists(c, [c[?'node.roles'].or(c.?node.?roles).orValue(null)].exists(roles,
          roles == null ?
            c[?'node.master'].or(c.?node.?master).orValue(true) != false &&
            c[?'node.voting_only'].or(c.?node.?voting_only).orValue(false) != true :
          type(roles) != list || 'master' in roles && !('voting_only' in roles)))
      messageExpression: "'This cluster could never form.'"
    message: No nodeSet has a node that can be elected master. The operator refuses the cluster.
    help: Give a nodeSet with a count of 1 or more the role master, without voting_only.
    examples:
      pass:
        - object: *search
        - object: &roles
            <<: *search
            spec:
              <<: *spec
              nodeSets: [&data {name: data, count: 2, config: {node.roles: [data]}}, {<<: *nodes, config: {node: {roles: [master]}}}]
      fail:
        - object: {<<: *search, spec: {<<: *spec, nodeSets: [*data, {name: main, count: 0}]}}
        - object: {<<: *search, spec: {<<: *spec, nodeSets: [{<<: *nodes, config: {node: {roles: [master, voting_only]}}}]}}
        - object: {<<: *search, spec: {<<: *spec, nodeSets: [{<<: *nodes, config: {node.master: false}}]}}

  - id: mixed-roles
    summary: A nodeSet uses node.roles or the older role switches, not both.
    match: *elasticsearch-v1
    cel:
      forEach: spec.nodeSets[*].config
      variables:
        switches: >-
          ['master', 'data', 'ingest', 'ml', 'transform', 'voting_only', 'remote_cluster_client'].filter(role,
            type(self[?('node.' + role)].or(self.?node[?role]).orValue(null)) == bool)
      expression: size(variables.switches) == 0 || self[?'node.roles'].or(self.?node.?roles).orValue([]) in [dyn([]), dyn(null)]
      messageExpression: "'node.roles is set beside node.' + variables.switches.join(' and node.') + '.'"
    message: The operator refuses the cluster.
    help: Use node.roles alone.
    examples:
      pass: [{object: *roles}, {object: {<<: *search, spec: {<<: *spec, nodeSets: [{<<: *nodes, config: {node.ml: false}}]}}}]
      fail:
        - object: {<<: *search, spec: {<<: *spec, nodeSets: [{<<: *nodes, config: {node.roles: [master], node: {ml: false}}}]}}
          says: [node.ml]

  - id: autoscaling-annotation
    summary: Autoscaling is no longer set by an annotation.
    match: *elasticsearch-v1
    unused: metadata.annotations["elasticsearch.alpha.elastic.co/autoscaling-spec"]
    message: The operator refuses a cluster with this annotation.
    help: Move the policies to an ElasticsearchAutoscaler.
    examples:
      pass: [{object: *search}]
      fail: [{object: {<<: *search, metadata: {<<: *named, annotations: {elasticsearch.alpha.elastic.co/autoscaling-spec: "{}"}}}}]

  - id: reference
    summary: A reference names an object or a Secret. Only an object takes a namespace or a serviceName.
    match: *stack
    message: The operator refuses this mix of name, secretName, namespace and serviceName.
    help: Give either secretName alone, or name, with namespace and serviceName if you need them.
    cel:
      forEach:
        - spec.elasticsearchRef
        - spec.elasticsearchRefs[*]
        - spec.kibanaRef
        - spec.enterpriseSearchRef
        - spec.fleetServerRef
        - spec.monitoring.metrics.elasticsearchRefs[*]
        - spec.monitoring.logs.elasticsearchRefs[*]
      variables:
        named: self.?name.orValue('') != ''
        stray: "(variables.named ? ['secretName'] : ['namespace', 'serviceName']).filter(key, size(self[?key].orValue('')) > 0)"
      expression: size(variables.stray) == 0
      messageExpression: >-
        'This reference has ' + variables.stray.join(' and ') + (variables.named ? ' as well as name.' : ' but no name.')
    examples:
      pass:
        - object: {<<: *kibana, spec: {version: 8.10.0, elasticsearchRef: {name: search, namespace: data}}}
        - object: {<<: *kibana, spec: {version: 8.10.0, elasticsearchRef: {secretName: outside}}}
      fail:
        - object: {<<: *kibana, spec: {version: 8.10.0, elasticsearchRef: {name: search, secretName: outside}}}
        - object: {<<: *pipeline, spec: {version: 8.15.0, elasticsearchRefs: [{clusterName: a, secretName: outside, namespace: data}]}}

  - id: one-source
    summary: Settings and pipelines are written inline or kept in a Secret, not both.
    match: {group: "*.k8s.elastic.co"}
    message: The operator refuses the two together.
    help: Keep the inline field or the reference.
    cases:
      - match: {kind: [Beat, Agent, Logstash]}
        when: {spec.config: {present: true}}
        unused: spec.configRef
      - match: {kind: Logstash}
        when: {spec.pipelines: {present: true}}
        unused: spec.pipelinesRef
    examples:
      pass:
        - object: &beat
            apiVersion: beat.k8s.elastic.co/v1beta1
            kind: Beat
            metadata: *named
            spec: &beat-spec {version: 8.15.0, type: filebeat, daemonSet: {}, configRef: {secretName: settings}}
      fail:
        - object: {<<: *beat, spec: {<<: *beat-spec, config: {logging.level: info}}}
        - object: {<<: *pipeline, spec: {version: 8.15.0, pipelines: [{pipeline.id: a}], pipelinesRef: {secretName: all}}}

  - id: one-workload
    summary: A Beat or an Agent runs as exactly one kind of workload.
    match: {group: "*.k8s.elastic.co", kind: [Beat, Agent]}
    cel:
      forEach: spec
      variables: {given: "['daemonSet', 'deployment', 'statefulSet'].filter(key, key in self)"}
      expression: size(variables.given) == 1
      messageExpression: "'The spec has ' + (size(variables.given) == 0 ? 'no workload' : variables.given.join(' and ')) + '.'"
    message: The operator refuses it unless exactly one of daemonSet, deployment and, for an Agent, statefulSet is given.
    help: "Give one. `daemonSet: {}` is enough."
    examples:
      pass: [{object: *beat}, {object: *collector}]
      fail: [{object: {<<: *beat, spec: {<<: *beat-spec, deployment: {}}}}, {object: {<<: *collector, spec: {version: 8.15.0}}}]

  - id: fleet-mode
    summary: An Agent sets only the Fleet fields that its mode uses.
    match: *agent
    message: The operator refuses the Agent.
    help: Remove the field, or change spec.mode or spec.fleetServerEnabled.
    cases:
      - when: {spec.mode: {in: standalone, default: standalone}}
        unused: [spec.fleetServerEnabled, spec.fleetServerRef, spec.kibanaRef]
      - when: {spec.mode: fleet, spec.fleetServerEnabled: true}
        unused: spec.fleetServerRef
      - when: {spec.mode: fleet, spec.fleetServerEnabled: {set: false}}
        unused: spec.elasticsearchRefs
    examples:
      pass:
        - object: *collector
        - object: {<<: *collector, spec: &fleet {version: 8.15.0, daemonSet: {}, mode: fleet, fleetServerRef: {name: fleet}}}
      fail:
        - {object: {<<: *collector, spec: {<<: *fleet, mode: standalone}}, field: spec.fleetServerRef}
        - {object: {<<: *collector, spec: {<<: *fleet, fleetServerEnabled: true}}, field: spec.fleetServerRef}
        - {object: {<<: *collector, spec: {<<: *fleet, elasticsearchRefs: [{name: search}]}}, field: spec.elasticsearchRefs}
