name: gateway-api
description: References that the API server stores, but that no conformant Gateway API controller follows.
checkedAgainst: {repository: "https://github.com/kubernetes-sigs/gateway-api", release: v1.4.1}
rules:
  - id: reference-grant
    summary: A backend or certificate in another namespace needs a ReferenceGrant there.
    help: >-
      Add a ReferenceGrant in the referenced namespace, with this object's group, kind and namespace in
      `from` and the referenced object in `to`. A grant that lives in another repository cannot be seen from here.
    cases:
      - match: {group: gateway.networking.k8s.io, kind: [HTTPRoute, GRPCRoute, TCPRoute, TLSRoute, UDPRoute]}
        message: Without one, the controller sets ResolvedRefs to false and sends no traffic there.
        cel: &granted
          forEach:
            - spec.rules[*].backendRefs[*]
            - spec.rules[*].filters[*].requestMirror.backendRef
            - spec.rules[*].filters[*].externalAuth.backendRef
            - spec.rules[*].backendRefs[*].filters[*].requestMirror.backendRef
            - spec.rules[*].backendRefs[*].filters[*].externalAuth.backendRef
          having: namespace
          others:
            grants: {group: gateway.networking.k8s.io, kind: ReferenceGrant, namespaceKey: namespace}
          variables:
            home: object.metadata.?namespace.orValue('')
            away: self.?namespace.orValue('')
            kind: "self.?kind.orValue(object.kind.endsWith('Route') ? 'Service' : 'Secret')"
            # A mesh route, whose parents are all Services, needs no grant.
            mesh: >-
              size(object.spec.?parentRefs.orValue([])) > 0 &&
              object.spec.parentRefs.all(parent, parent.?kind.orValue('') == 'Service')
            # One grant must hold both ends: the `from` of one and the `to` of another do not add up.
            fitting: >-
              variables.home == '' ? [] : others.grants.filter(grant,
                grant.metadata.?namespace.orValue('') in ['', variables.away] &&
                grant.?spec.?from.orValue([]).exists(source,
                  source.?group.orValue('') == object.apiVersion.split('/')[0] &&
                  source.?kind.orValue('') == object.kind &&
                  source.?namespace.orValue('') == variables.home) &&
                grant.?spec.?to.orValue([]).exists(allowed,
                  allowed.?group.orValue('') == self.?group.orValue('') &&
                  allowed.?kind.orValue('') == variables.kind &&
                  allowed.?name.orValue('') in ['', self.?name.orValue('')]))
          expression: >-
            variables.away == '' || variables.away == variables.home || variables.mesh ||
            variables.fitting.exists(grant, grant.metadata.?namespace.orValue('') == variables.away)
          # A fitting grant that is left at this point gets its namespace at apply time.
          warnIf: >-
            variables.home == '' || size(variables.fitting) > 0 ||
            !others.grants.exists(grant, grant.metadata.?namespace.orValue('') == variables.away)
          messageExpression: >-
            (variables.home == '' ?
              'Unless this %s is applied in namespace %s, it needs a ReferenceGrant there'.format([object.kind, variables.away]) :
              'No ReferenceGrant found in namespace %s allows %ss from %s'.format([variables.away, object.kind, variables.home])) +
            ' to use ' + variables.kind + ' ' + self.?name.orValue('') + '.'
      - match:
          group: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
          kind: [Gateway, XListenerSet]
        # A listener that passes TLS through ignores its certificates.
        when: {"spec.listeners[*].tls.mode": {notIn: Passthrough}}
        message: &no-certificate Without one, the controller sets ResolvedRefs to false and does not use the certificate.
        cel: {<<: *granted, forEach: "spec.listeners[*].tls.certificateRefs[*]"}
      - match: {group: gateway.networking.k8s.io, kind: Gateway}
        message: *no-certificate
        cel:
          <<: *granted
          forEach:
            - spec.tls.backend.clientCertificateRef
            - spec.tls.frontend.default.validation.caCertificateRefs[*]
            - spec.tls.frontend.perPort[*].tls.validation.caCertificateRefs[*]
    examples:
      pass:
        - name: a grant that names the Service, beside one that does not
          object: &route
            apiVersion: gateway.networking.k8s.io/v1
            kind: HTTPRoute
            metadata: {name: site, namespace: front}
            spec: {rules: [{backendRefs: [&orders {name: orders, namespace: back, port: 80}]}]}
          others:
            - &stock-grant
              apiVersion: gateway.networking.k8s.io/v1beta1
              kind: ReferenceGrant
              metadata: {name: stock, namespace: back}
              spec:
                from: &routes [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: front}]
                to: [{group: "", kind: Service, name: stock}]
            - <<: *stock-grant
              metadata: {name: orders, namespace: back}
              spec: {from: *routes, to: [{group: "", kind: Service, name: orders}]}
        - name: a grant without a name covers every Service
          object: *route
          others:
            - &open-grant {<<: *stock-grant, spec: {from: *routes, to: &services [{group: "", kind: Service}]}}
        - name: its own namespace, written or omitted
          object: {<<: *route, spec: {rules: [{backendRefs: [{name: a, port: 80}, {name: b, namespace: front, port: 80}]}]}}
        - name: a mesh route
          object: {<<: *route, spec: {parentRefs: [{<<: *orders, group: "", kind: Service}], rules: [{backendRefs: [*orders]}]}}
          others: [*stock-grant]
        - name: a certificate is a Secret by default
          object: &gateway
            apiVersion: gateway.networking.k8s.io/v1
            kind: Gateway
            metadata: {name: door, namespace: front}
            spec: {listeners: [{name: https, tls: {certificateRefs: [&certificate {name: wildcard, namespace: back}]}}]}
          others:
            - <<: *stock-grant
              spec:
                from: &gateways [{group: gateway.networking.k8s.io, kind: Gateway, namespace: front}]
                to: [{group: "", kind: Secret}]
        - name: a listener that passes TLS through
          object:
            <<: *gateway
            spec:
              listeners:
                - {name: raw, tls: {mode: Passthrough, certificateRefs: [*certificate]}}
                - {name: https, tls: {mode: Terminate, certificateRefs: [{name: own}]}}
          others: [*stock-grant]
      fail:
        - name: the grant names another Service
          object: *route
          others: [*stock-grant]
          field: spec.rules[0].backendRefs[0]
          severity: error
          says: [orders, back, front]
        - name: the grant is for another kind of route
          object: {<<: *route, kind: GRPCRoute}
          others: [*open-grant]
          severity: error
        - name: two grants that each hold one end
          object: *route
          others:
            - *stock-grant
            - {<<: *stock-grant, metadata: {name: other, namespace: back}, spec: {from: *gateways, to: *services}}
          severity: error
        - name: a mirror
          object: {<<: *route, spec: {rules: [{filters: [{type: RequestMirror, requestMirror: {backendRef: *orders}}]}]}}
          others: [*stock-grant]
          field: spec.rules[0].filters[0].requestMirror.backendRef
          severity: error
        - name: a certificate
          object: *gateway
          others: [*open-grant]
          field: spec.listeners[0].tls.certificateRefs[0]
          severity: error
          says: [Secret wildcard]
        - name: a client certificate
          object: {<<: *gateway, spec: {tls: {backend: {clientCertificateRef: *certificate}}}}
          others: [*open-grant]
          field: spec.tls.backend.clientCertificateRef
        - name: that namespace's grants may live in another repository
          object: *route
          others: [{<<: *open-grant, metadata: {name: misplaced, namespace: front}}]
          severity: warning
        - name: the route's namespace is only set at apply time
          object: {<<: *route, metadata: {name: site}}
          others: [*stock-grant]
          severity: warning
        - name: a fitting grant's namespace is only set at apply time
          object: *route
          others: [*stock-grant, {<<: *open-grant, metadata: {name: open}}]
          severity: warning
