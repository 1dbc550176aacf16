name: cluster-api-azure
description: Updates that the webhooks of Cluster API Provider Azure refuse, and fields that its controllers own.
checkedAgainst: {repository: "https://github.com/kubernetes-sigs/cluster-api-provider-azure", release: v1.21.0}
rules:
  - id: endpoint-immutable
    summary: An AzureCluster's endpoint is set once, and never changed or cleared.
    match: {group: infrastructure.cluster.x-k8s.io, kind: AzureCluster}
    immutable: &endpoint
      paths: [spec.controlPlaneEndpoint.host, spec.controlPlaneEndpoint.port]
      onceSet: true
    message: &refused The Azure provider's webhook refuses the update.
    help: Put the stored value back. Another endpoint needs a new cluster.
    examples:
      pass:
        - old: &cluster
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: AzureCluster
            metadata: {name: shop, namespace: blue}
            spec: {}
          object: &reachable {<<: *cluster, spec: {controlPlaneEndpoint: {host: one.example.com, port: 6443}}}
        - name: the port follows the host
          old: {<<: *cluster, spec: {controlPlaneEndpoint: {host: one.example.com, port: 0}}}
          object: *reachable
      fail:
        - old: *reachable
          object: &moved {<<: *cluster, spec: {controlPlaneEndpoint: {host: two.example.com, port: 6443}}}
          field: spec.controlPlaneEndpoint.host
          says: [one.example.com, two.example.com]
        - old: *reachable
          object: {<<: *cluster, spec: {controlPlaneEndpoint: {host: one.example.com, port: 443}}}
          field: spec.controlPlaneEndpoint.port
        - {name: cleared, old: *reachable, object: *cluster, severity: error}

  - id: managed-endpoint-immutable
    summary: A managed cluster's endpoint comes from AKS, and cannot be changed or cleared.
    match: {group: infrastructure.cluster.x-k8s.io, kind: [AzureManagedCluster, AzureManagedControlPlane]}
    severity: warning
    immutable: *endpoint
    message: The Azure provider refused the update in early 1.7 and 1.8 releases. Current releases overwrite it with the address from AKS.
    help: Put the stored value back. On a release that refuses it, raise this rule to an error in .crdgate.yaml.
    examples:
      pass:
        - old: {<<: *cluster, kind: AzureManagedCluster}
          object: &managed {<<: *reachable, kind: AzureManagedCluster}
      fail:
        - {old: *managed, object: {<<: *moved, kind: AzureManagedCluster}, severity: warning}
        - old: {<<: *reachable, kind: AzureManagedControlPlane}
          object: {<<: *cluster, kind: AzureManagedControlPlane}

  - id: endpoint-controller-owned
    summary: The controller fills in the endpoint, so a manifest should leave it out.
    match: {group: infrastructure.cluster.x-k8s.io}
    help: Leave spec.controlPlaneEndpoint out, unless the cluster needs an address of its own.
    cases:
      - match: {kind: AzureCluster}
        # With a hosted control plane, the address comes from elsewhere.
        when: {spec.controlPlaneEnabled: {notIn: [false]}}
        controllerOwned: spec.controlPlaneEndpoint
        message: The controller would use the load balancer's address. Once stored, a value cannot be changed.
      - match: {kind: [AzureManagedCluster, AzureManagedControlPlane, AzureASOManagedCluster]}
        controllerOwned: spec.controlPlaneEndpoint
        message: The controller overwrites it with the address from AKS.
        help: Leave spec.controlPlaneEndpoint out.
    examples:
      pass:
        - object: *cluster
        - object: {<<: *cluster, spec: {controlPlaneEnabled: false, controlPlaneEndpoint: {host: one.example.com, port: 443}}}
      fail:
        - {object: *reachable, severity: warning}
        - {object: *managed, severity: warning}

  - id: cluster-immutable
    summary: An AzureCluster keeps its place in Azure, its load balancers and its bastion.
    match: {group: infrastructure.cluster.x-k8s.io, kind: AzureCluster, operation: update}
    message: *refused
    help: Put the stored value back, or create a new cluster.
    cases:
      - immutable:
          - spec.location
          - spec.subscriptionID
          - spec.cloudProviderConfigOverrides
          - spec.networkSpec.privateDNSZone
          - spec.networkSpec.privateDNSZoneName
          - spec.networkSpec.privateDNSZoneResourceGroup
      - immutable: {paths: spec.azureEnvironment, default: AzurePublicCloud}
      # This comparison serves wherever the webhook works out a default, or tells false from absent.
      # `sides` holds [block, defaults] for the stored object and for the new one. The keys of `defaults`
      # are compared. A null default is not known here, and with a side missing nothing is compared.
      - cel: &unchanged
          field: spec.resourceGroup
          variables:
            sides: "[oldObject, object].map(o, [o.?spec.orValue({}), {'resourceGroup': o.metadata.name}])"
            values: &values >-
              variables.sides.map(side, side[1].transformMap(key, fallback,
                side[0][?key].orValue('') in ['', null, []] ? fallback : side[0][key]))
            # A field that neither side writes keeps its stored value, even if its default moves.
            changed: &changed >-
              size(variables.sides) < 2 ? [] : variables.values[0].filter(key,
                variables.sides.exists(side, key in side[0]) &&
                variables.values.all(value, value[key] != null) &&
                variables.values[0][key] != variables.values[1][key])
          expression: size(variables.changed) == 0
          messageExpression: >-
            variables.changed.map(key, '%s is immutable, but changes from %s to %s.'.format(
              [key, variables.values[0][key], variables.values[1][key]])).join(' ')
      - cel:
          <<: *unchanged
          field: spec.networkSpec.apiServerLB
          variables:
            sides: >-
              [oldObject, object].filter(o, o.?spec.?controlPlaneEnabled.orValue(true))
                .map(o, o.?spec.?networkSpec.?apiServerLB.orValue({}))
                .map(lb, [lb, {'type': 'Public', 'sku': 'Standard', 'idleTimeoutInMinutes': 4,
                  'name': object.metadata.name + (lb.?type.orValue('') == 'Internal' ? '-internal-lb' : '-public-lb')}])
            values: *values
            changed: *changed
      - cel:
          field: spec.networkSpec.controlPlaneOutboundLB
          expression: >-
            oldObject.?spec.?networkSpec.?controlPlaneOutboundLB.hasValue() ==
            object.?spec.?networkSpec.?controlPlaneOutboundLB.hasValue()
          messageExpression: "'controlPlaneOutboundLB cannot be added or removed.'"
      - cel:
          <<: *unchanged
          field: spec.networkSpec.controlPlaneOutboundLB
          variables:
            sides: >-
              [oldObject, object].map(o, o.?spec.?networkSpec.?controlPlaneOutboundLB.hasValue(),
                [o.spec.networkSpec.controlPlaneOutboundLB,
                 {'name': o.metadata.name + '-outbound-lb', 'frontendIPsCount': 1, 'idleTimeoutInMinutes': 4}])
            values: *values
            changed: *changed
      - cel:
          <<: *unchanged
          field: spec.networkSpec.nodeOutboundLB
          variables:
            sides: >-
              [oldObject, object].map(o, o.?spec.?networkSpec.?nodeOutboundLB.hasValue(),
                [o.spec.networkSpec.nodeOutboundLB, {'name': o.metadata.name, 'idleTimeoutInMinutes': 4}])
            values: *values
            changed: *changed
      - cel:
          field: spec.bastionSpec.azureBastion
          expression: >-
            object.?spec.?bastionSpec.?azureBastion.hasValue() || !oldObject.?spec.?bastionSpec.?azureBastion.hasValue()
          messageExpression: "'azureBastion cannot be removed.'"
      - cel:
          <<: *unchanged
          field: spec.bastionSpec.azureBastion
          variables:
            sides: >-
              [oldObject, object].map(o, o.?spec.?bastionSpec.?azureBastion.hasValue(),
                [o.spec.bastionSpec.azureBastion,
                 {'name': o.metadata.name + '-azure-bastion', 'sku': 'Basic', 'enableTunneling': false}])
            values: *values
            changed: *changed
      # Generated names and numbers depend on the item's place, so only two written values are compared.
      - cel: &not-rewritten
          forEach:
            - spec.networkSpec.subnets[*].securityGroup.name
            - spec.networkSpec.subnets[*].routeTable.name
            - spec.networkSpec.subnets[*].natGateway.name
          expression: self == '' || oldSelf in [null, '', self]
          messageExpression: "'The field is immutable, but changes from %s to %s.'.format([oldSelf, self])"
    examples:
      pass:
        - name: defaults spelled out
          old: *cluster
          object: &cluster-defaults
            <<: *cluster
            spec:
              resourceGroup: shop
              azureEnvironment: AzurePublicCloud
              networkSpec: {apiServerLB: {name: shop-public-lb, type: Public, sku: Standard, idleTimeoutInMinutes: 4}}
        - {name: defaults dropped, old: *cluster-defaults, object: *cluster}
        - name: a bastion is added
          old: *cluster
          object: &bastion {<<: *cluster, spec: {bastionSpec: {azureBastion: {}}}}
        - name: a subnet is added in front
          old: &subnet {<<: *cluster, spec: {networkSpec: {subnets: [&nodes {name: a, role: node, routeTable: {name: a}}]}}}
          object: {<<: *cluster, spec: {networkSpec: {subnets: [{name: b, role: node, routeTable: {name: b}}, *nodes]}}}
        - name: more outbound addresses for the nodes
          old: &node-lb {<<: *cluster, spec: {networkSpec: {nodeOutboundLB: {frontendIPsCount: 1}}}}
          object: {<<: *cluster, spec: {networkSpec: {nodeOutboundLB: {name: shop, frontendIPsCount: 2}}}}
      fail:
        - {old: {<<: *cluster, spec: {location: westus}}, object: {<<: *cluster, spec: {location: eastus}}, field: spec.location}
        - {old: *cluster, object: {<<: *cluster, spec: {azureEnvironment: AzureChinaCloud}}, field: spec.azureEnvironment}
        - {old: {<<: *cluster, spec: {resourceGroup: shared}}, object: *cluster, says: [from shared to shop]}
        - {old: *cluster, object: {<<: *cluster, spec: {networkSpec: {apiServerLB: {type: Internal}}}}, says: [from Public to Internal]}
        - old: *cluster
          object: &outbound {<<: *cluster, spec: {networkSpec: {controlPlaneOutboundLB: {}}}}
          says: [added]
        - {old: *outbound, object: {<<: *cluster, spec: {networkSpec: {controlPlaneOutboundLB: {frontendIPsCount: 2}}}}, says: [from 1 to 2]}
        - {old: *node-lb, object: {<<: *cluster, spec: {networkSpec: {nodeOutboundLB: {name: out}}}}, says: [from shop to out]}
        - {old: *bastion, object: *cluster, says: [removed]}
        - {old: *bastion, object: {<<: *cluster, spec: {bastionSpec: {azureBastion: {sku: Standard}}}}, says: [from Basic to Standard]}
        - old: *subnet
          object: {<<: *cluster, spec: {networkSpec: {subnets: [{<<: *nodes, routeTable: {name: b}}]}}}
          field: spec.networkSpec.subnets[0].routeTable.name

  - id: machine-immutable
    summary: An AzureMachine keeps its image, disks, identity and network.
    match: {group: infrastructure.cluster.x-k8s.io, kind: AzureMachine, operation: update}
    message: *refused
    help: Put the stored value back, or replace the machine.
    cases:
      - immutable:
          - spec.image
          - spec.userAssignedIdentities
          - spec.osDisk.diskSizeGB
          - spec.osDisk.managedDisk
          - spec.osDisk.diffDiskSettings
          - spec.sshPublicKey
          - spec.allocatePublicIP
          - spec.enableIPForwarding
          - spec.spotVMOptions.maxPrice
          - spec.securityProfile
          - spec.diagnostics.boot.userManaged
          - spec.capacityReservationGroupID
          - spec.disableExtensionOperations
          - spec.disableVMBootstrapExtension
      - immutable: {paths: [spec.identity, spec.osDisk.cachingType], default: None}
      - immutable: {paths: spec.osDisk.osType, default: Linux}
      - immutable: {paths: spec.diagnostics.boot.storageAccountType, default: Managed}
      - cel:
          <<: *not-rewritten
          forEach:
            - spec.systemAssignedIdentityRole.*
            - spec.roleAssignmentName
            - spec.subnetName
            - spec.dataDisks[*].lun
            - spec.networkInterfaces[*].subnetName
      - cel: &same-spot
          field: spec.spotVMOptions
          variables:
            specs: &specs >-
              [oldObject, object].map(o, (o.kind == 'AzureMachine' ? o.?spec : o.?spec.?template.?spec).orValue({}))
            values: >-
              variables.specs.map(spec, !has(spec.spotVMOptions) ? '' : spec.spotVMOptions.?evictionPolicy.orValue(
                spec.?osDisk.?diffDiskSettings.?option.orValue('') == 'Local' ? 'Delete' : 'Deallocate'))
          expression: variables.values[0] == variables.values[1]
          messageExpression: "'spotVMOptions cannot be added, changed or removed.'"
      - cel: &same-disks
          field: spec.dataDisks
          variables:
            specs: *specs
            values: >-
              variables.specs.map(spec, spec.?dataDisks.orValue([]).map(disk, [
                disk.?nameSuffix.orValue(''), disk.?diskSizeGB.orValue(0), disk.?managedDisk.orValue({}),
                disk.?cachingType.orValue(
                  disk.?managedDisk.?storageAccountType.orValue('') == 'UltraSSD_LRS' ? 'None' : 'ReadWrite')]))
          expression: variables.values[0] == variables.values[1]
          messageExpression: "'dataDisks cannot be added, changed or removed.'"
      # Without a list, the webhook makes one interface out of the older top-level fields.
      - cel: &same-interfaces
          field: spec.networkInterfaces
          variables:
            specs: *specs
            values: >-
              variables.specs.map(spec, (size(spec.?networkInterfaces.orValue([])) > 0 ? spec.networkInterfaces : [spec])
                .map(nic, [
                  nic.?privateIPConfigs.orValue(0) == 0 ? 1 : nic.privateIPConfigs,
                  nic.?acceleratedNetworking.orValue('unset'),
                  object.kind == 'AzureMachine' ? '' : nic.?subnetName.orValue('')]))
          expression: variables.values[0] == variables.values[1]
          messageExpression: "'Network interfaces cannot be added, changed or removed.'"
    examples:
      pass:
        - name: defaults spelled out
          old: &machine
            <<: *cluster
            kind: AzureMachine
            spec: &vm {vmSize: Standard_B2s, osDisk: {}, dataDisks: [&disk {nameSuffix: etcd, diskSizeGB: 64}]}
          object: &machine-defaults
            <<: *machine
            spec:
              <<: &vm-defaults
                vmSize: Standard_B2s
                identity: None
                osDisk: {osType: Linux, cachingType: None}
                dataDisks: [{<<: *disk, lun: 0, cachingType: ReadWrite}]
                networkInterfaces: [{privateIPConfigs: 1}]
              diagnostics: {boot: {storageAccountType: Managed}}
        - {name: defaults dropped, old: *machine-defaults, object: *machine}
        - old: &spot {<<: *machine, spec: {<<: *vm, spotVMOptions: {}}}
          object: {<<: *machine, spec: {<<: *vm, spotVMOptions: {evictionPolicy: Deallocate}}}
        - name: the subnet moves into the list of interfaces
          old: {<<: *machine, spec: {<<: *vm, subnetName: a}}
          object: &attached {<<: *machine, spec: {<<: *vm, networkInterfaces: [{subnetName: a}]}}
      fail:
        - {old: *machine, object: {<<: *machine, spec: {<<: *vm, osDisk: {diskSizeGB: 256}}}, field: spec.osDisk.diskSizeGB}
        - {old: *machine, object: {<<: *machine, spec: {<<: *vm, identity: SystemAssigned}}, field: spec.identity}
        - {old: *machine, object: *spot, field: spec.spotVMOptions}
        - {old: *machine, object: {<<: *machine, spec: {<<: *vm, dataDisks: [{<<: *disk, diskSizeGB: 128}]}}, field: spec.dataDisks}
        - {old: *machine, object: {<<: *machine, spec: {<<: *vm, networkInterfaces: [{}, {}]}}, field: spec.networkInterfaces}
        - {old: *attached, object: {<<: *machine, spec: {<<: *vm, networkInterfaces: [{subnetName: b}]}}, says: [from a to b]}

  - id: machine-template-immutable
    summary: The machine that an AzureMachineTemplate describes never changes.
    match: {group: infrastructure.cluster.x-k8s.io, kind: AzureMachineTemplate, operation: update}
    message: *refused
    help: Add a template with a new name, and point the MachineDeployment, control plane or ClusterClass at it.
    cases:
      - immutable:
          - spec.template.spec.vmSize
          - spec.template.spec.providerID
          - spec.template.spec.failureDomain
          - spec.template.spec.image
          - spec.template.spec.userAssignedIdentities
          - spec.template.spec.systemAssignedIdentityRole
          - spec.template.spec.roleAssignmentName
          - spec.template.spec.osDisk.diskSizeGB
          - spec.template.spec.osDisk.managedDisk
          - spec.template.spec.osDisk.diffDiskSettings
          - spec.template.spec.sshPublicKey
          - spec.template.spec.additionalTags
          - spec.template.spec.additionalCapabilities
          - spec.template.spec.allocatePublicIP
          - spec.template.spec.enableIPForwarding
          - spec.template.spec.diagnostics
          - spec.template.spec.spotVMOptions.maxPrice
          - spec.template.spec.securityProfile
          - spec.template.spec.dnsServers
          - spec.template.spec.vmExtensions
          - spec.template.spec.capacityReservationGroupID
          - spec.template.spec.disableExtensionOperations
          - spec.template.spec.disableVMBootstrapExtension
      - immutable: {paths: [spec.template.spec.identity, spec.template.spec.osDisk.cachingType], default: None}
      - immutable: {paths: spec.template.spec.osDisk.osType, default: Linux}
      - cel: {<<: *not-rewritten, forEach: "spec.template.spec.dataDisks[*].lun"}
      - cel: {<<: *same-spot, field: spec.template.spec.spotVMOptions}
      - cel: {<<: *same-disks, field: spec.template.spec.dataDisks}
      - cel: {<<: *same-interfaces, field: spec.template.spec.networkInterfaces}
    examples:
      pass:
        - name: defaults spelled out
          old: &template {<<: *cluster, kind: AzureMachineTemplate, spec: {template: {spec: *vm}}}
          object: {<<: *template, spec: {template: {spec: *vm-defaults}}}
        - {old: *template, object: {<<: *template, spec: {template: {metadata: {labels: {tier: web}}, spec: *vm}}}}
      fail:
        - old: *template
          object: {<<: *template, spec: {template: {spec: {<<: *vm, vmSize: Standard_B4ms}}}}
          field: spec.template.spec.vmSize
        - {old: *template, object: {<<: *template, spec: {template: {spec: {<<: *vm, dataDisks: []}}}}, says: [dataDisks]}
        - {old: *template, object: {<<: *template, spec: {template: {spec: {<<: *vm, subnetName: a}}}}, says: [interfaces]}

  - id: managed-control-plane-immutable
    summary: An AKS cluster keeps its place in Azure and its network.
    match: {group: infrastructure.cluster.x-k8s.io, kind: AzureManagedControlPlane, operation: update}
    message: *refused
    help: Put the stored value back, or create a new cluster.
    cases:
      - immutable:
          - spec.location
          - spec.subscriptionID
          - spec.azureEnvironment
          - spec.sshPublicKey
          - spec.dnsServiceIP
          - spec.networkPolicy
          - spec.networkDataplane
          - spec.httpProxyConfig
          - spec.outboundType
      - immutable: {paths: spec.networkPlugin, default: azure}
      - immutable: {paths: spec.loadBalancerSKU, default: Standard}
      - cel: {<<: *not-rewritten, forEach: [spec.fleetsMember.name, "spec.extensions[*].extensionType", "spec.extensions[*].releaseTrain", "spec.extensions[*].version"]}
      - cel:
          <<: *unchanged
          field: spec.resourceGroupName
          variables:
            sides: >-
              [oldObject, object].map(o, [o.?spec.orValue({}),
                {'resourceGroupName': o.metadata.?labels[?'cluster.x-k8s.io/cluster-name'].orValue(null)}])
            values: *values
            changed: *changed
      - cel:
          <<: *unchanged
          field: spec.nodeResourceGroupName
          variables:
            sides: >-
              [oldObject, object].map(o, o.?spec.orValue({})).map(spec, [spec, {'nodeResourceGroupName':
                spec.?resourceGroupName.orValue('') == '' ? null :
                'MC_%s_%s_%s'.format([spec.resourceGroupName, object.metadata.name, spec.?location.orValue('')])}])
            values: *values
            changed: *changed
      - cel:
          <<: *unchanged
          field: spec.dnsPrefix
          variables:
            sides: "[oldObject, object].map(o, [o.?spec.orValue({}), {'dnsPrefix': o.metadata.name}])"
            values: *values
            changed: *changed
      - cel:
          <<: *unchanged
          field: spec.virtualNetwork
          variables:
            sides: >-
              [oldObject, object].map(o, [o.?spec.?virtualNetwork.orValue({}), {
                'name': o.metadata.name,
                'resourceGroup': o.?spec.?resourceGroupName.orValue(null),
                'cidrBlock': o.?spec.?networkPluginMode.orValue('') == 'overlay' ? '10.224.0.0/12' : '10.0.0.0/8'}])
            values: *values
            changed: *changed
      - cel:
          <<: *unchanged
          field: spec.virtualNetwork.subnet
          variables:
            sides: >-
              [oldObject, object].map(o, [o.?spec.?virtualNetwork.?subnet.orValue({}), {
                'name': o.metadata.name,
                'cidrBlock': o.?spec.?networkPluginMode.orValue('') == 'overlay' ? '10.224.0.0/16' : '10.240.0.0/16'}])
            values: *values
            changed: *changed
      - cel:
          <<: *unchanged
          field: spec.apiServerAccessProfile
          variables:
            sides: >-
              [oldObject, object].map(o, [o.?spec.?apiServerAccessProfile.orValue({}),
                {'enablePrivateCluster': 'unset', 'privateDNSZone': 'unset', 'enablePrivateClusterPublicFQDN': 'unset'}])
            values: *values
            changed: *changed
      # May be written once; after that even false is fixed.
      - cel:
          <<: *unchanged
          field: spec.disableLocalAccounts
          variables:
            sides: >-
              [[oldObject.?spec.orValue({}), {'disableLocalAccounts': null}],
               [object.?spec.orValue({}), {'disableLocalAccounts': 'unset'}]]
            values: *values
            changed: *changed
    examples:
      pass:
        - name: defaults spelled out
          old: &aks {<<: *cluster, kind: AzureManagedControlPlane, spec: &place {location: westus, resourceGroupName: team}}
          object: &aks-defaults
            <<: *aks
            spec:
              <<: *place
              nodeResourceGroupName: MC_team_shop_westus
              dnsPrefix: shop
              networkPlugin: azure
              loadBalancerSKU: Standard
              virtualNetwork: {name: shop, resourceGroup: team, cidrBlock: 10.0.0.0/8, subnet: {name: shop, cidrBlock: 10.240.0.0/16}}
        - {name: defaults dropped, old: *aks-defaults, object: *aks}
        - name: the resource group comes from the cluster's label
          old: *aks
          object: &labelled
            <<: *aks
            metadata: {name: shop, namespace: blue, labels: {cluster.x-k8s.io/cluster-name: team}}
            spec: {location: westus}
        - {name: the stored network outlives a change of mode, old: *aks, object: {<<: *aks, spec: {<<: *place, networkPluginMode: overlay}}}
        - {old: *aks, object: {<<: *aks, spec: {<<: *place, apiServerAccessProfile: {authorizedIPRanges: [192.0.2.0/24]}}}}
        - {old: *aks, object: &local-accounts {<<: *aks, spec: {<<: *place, disableLocalAccounts: false}}}
      fail:
        - {old: *aks, object: {<<: *aks, spec: {<<: *place, networkPolicy: calico}}, field: spec.networkPolicy}
        - {old: *aks, object: {<<: *aks, spec: {<<: *place, networkPlugin: kubenet}}, field: spec.networkPlugin}
        - {old: *labelled, object: {<<: *aks, spec: {<<: *place, resourceGroupName: other}}, says: [from team to other]}
        - {old: *aks, object: {<<: *aks, spec: {<<: *place, nodeResourceGroupName: nodes}}, says: [MC_team_shop_westus]}
        - {old: *aks, object: {<<: *aks, spec: {<<: *place, dnsPrefix: store}}, field: spec.dnsPrefix}
        - {old: *aks, object: {<<: *aks, spec: {<<: *place, virtualNetwork: {name: hub}}}, field: spec.virtualNetwork}
        - {old: *aks, object: {<<: *aks, spec: {<<: *place, virtualNetwork: {subnet: {cidrBlock: 10.1.0.0/16}}}}, says: [10.1.0.0/16]}
        - {old: *aks, object: {<<: *aks, spec: {<<: *place, apiServerAccessProfile: {enablePrivateCluster: false}}}, says: [from unset to false]}
        - {old: *local-accounts, object: {<<: *aks, spec: {<<: *place, disableLocalAccounts: true}}, says: [from false to true]}

  - id: managed-machine-pool-immutable
    summary: An AKS node pool keeps its name, machine size, disks, zones and node settings.
    match: {group: infrastructure.cluster.x-k8s.io, kind: AzureManagedMachinePool, operation: update}
    message: *refused
    help: Add a pool with the new settings, move the workloads, then delete this one.
    cases:
      - immutable:
          - spec.sku
          - spec.osDiskSizeGB
          - spec.maxPods
          - spec.scaleSetPriority
          - spec.nodePublicIPPrefixID
          - spec.kubeletConfig
          - spec.kubeletDiskType
          - spec.linuxOSConfig
      - immutable: {paths: spec.osType, default: Linux}
      - immutable: {paths: spec.osDiskType, default: Managed}
      - immutable: {paths: spec.subnetName, onceSet: true}
      - cel:
          <<: *unchanged
          field: spec.name
          variables:
            sides: "[oldObject, object].map(o, [o.?spec.orValue({}), {'name': o.metadata.name}])"
            values: *values
            changed: *changed
      # All four tell false from absent. The last two may be written once.
      - cel:
          <<: *unchanged
          field: spec
          variables:
            sides: >-
              [[oldObject.?spec.orValue({}),
                {'enableUltraSSD': 'unset', 'enableNodePublicIP': 'unset', 'enableFIPS': null, 'enableEncryptionAtHost': null}],
               [object.?spec.orValue({}),
                {'enableUltraSSD': 'unset', 'enableNodePublicIP': 'unset', 'enableFIPS': 'unset', 'enableEncryptionAtHost': 'unset'}]]
            values: *values
            changed: *changed
      - cel:
          field: spec.availabilityZones
          variables:
            zones: "[oldObject, object].map(o, o.?spec.?availabilityZones.orValue([]))"
          expression: sets.equivalent(variables.zones[0], variables.zones[1])
          messageExpression: "'availabilityZones is immutable, but changes from %s to %s.'.format([variables.zones[0], variables.zones[1]])"
    examples:
      pass:
        - name: defaults spelled out, zones in another order
          old: &pool {<<: *cluster, kind: AzureManagedMachinePool, spec: &size {mode: User, sku: Standard_B2s, availabilityZones: ["1", "2"]}}
          object: {<<: *pool, spec: {<<: *size, name: shop, osType: Linux, osDiskType: Managed, availabilityZones: ["2", "1"]}}
        - {old: *pool, object: &written-once {<<: *pool, spec: {<<: *size, subnetName: a, enableFIPS: false}}}
      fail:
        - {old: *pool, object: {<<: *pool, spec: {<<: *size, sku: Standard_B4ms}}, field: spec.sku}
        - {old: *pool, object: {<<: *pool, spec: {<<: *size, name: other}}, field: spec.name}
        - {old: *pool, object: {<<: *pool, spec: {<<: *size, availabilityZones: ["1"]}}, field: spec.availabilityZones}
        - {old: *pool, object: {<<: *pool, spec: {<<: *size, enableUltraSSD: false}}, says: [enableUltraSSD]}
        - {old: *written-once, object: {<<: *pool, spec: {<<: *size, subnetName: a, enableFIPS: true}}, says: [enableFIPS]}

  - id: identity-immutable
    summary: An AzureClusterIdentity keeps its type.
    match: {group: infrastructure.cluster.x-k8s.io, kind: AzureClusterIdentity}
    immutable: spec.type
    message: *refused
    help: Add an identity with a new name, and point the clusters at it.
    examples:
      pass:
        - old: &identity {<<: *cluster, kind: AzureClusterIdentity, spec: {type: ServicePrincipal, clientID: one}}
          object: {<<: *identity, spec: {type: ServicePrincipal, clientID: two}}
      fail:
        - {old: *identity, object: {<<: *identity, spec: {type: WorkloadIdentity, clientID: one}}, field: spec.type}
