# Valid objects, which the tables edit and the fuzz test mutates. Each is named by its kind, or as `kind/variant`.
Pod:
  apiVersion: v1
  spec:
    restartPolicy: Never
    dnsPolicy: ClusterFirst
    serviceAccountName: web
    nodeSelector: {disk: ssd}
    hostAliases: [{ip: 10.0.0.1, hostnames: [db]}]
    securityContext: {fsGroup: 10, fsGroupChangePolicy: Always, seccompProfile: {type: RuntimeDefault}}
    tolerations: [{key: gpu, operator: Equal, value: a, effect: NoSchedule}]
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {matchLabels: {app: web}}}}
    volumes:
      - {name: data, emptyDir: {}}
      - {name: conf, configMap: {name: conf, defaultMode: 420, items: [{key: a, path: a}]}}
      - {name: host, hostPath: {path: /var, type: Directory}}
      - {name: tls, secret: {secretName: tls}}
    initContainers: [{name: init, image: "init:1"}]
    containers:
      - name: web
        image: "web:1"
        imagePullPolicy: Always
        ports: [{name: http, containerPort: 80, protocol: TCP, hostPort: 8080}, {containerPort: 81}]
        env:
          - {name: A, value: a}
          - {name: B, valueFrom: {secretKeyRef: {name: db, key: b}}}
          - {name: C, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        envFrom: [{configMapRef: {name: conf}}]
        volumeMounts: [{name: data, mountPath: /data}, {name: conf, mountPath: /conf, subPath: a}]
        resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: "1"}}
        securityContext: {runAsUser: 1, allowPrivilegeEscalation: false}
        livenessProbe: {httpGet: {port: http, scheme: HTTP}, successThreshold: 1, periodSeconds: 5}
        lifecycle: {preStop: {exec: {command: [stop]}}}
Deployment:
  apiVersion: apps/v1
  spec:
    replicas: 2
    selector: &selector {matchLabels: {app: web, tier: a}}
    strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}}
    template: &template
      metadata: {labels: {app: web, tier: a}, annotations: {note: a}}
      spec: {containers: [{name: web, image: "web:1"}]}
ReplicaSet: {apiVersion: apps/v1, spec: {selector: *selector, template: *template}}
ReplicationController: {apiVersion: v1, spec: {selector: {app: web}, template: *template}}
DaemonSet:
  apiVersion: apps/v1
  spec: {selector: *selector, template: *template, updateStrategy: {rollingUpdate: {maxUnavailable: 1}}}
StatefulSet:
  apiVersion: apps/v1
  spec:
    serviceName: web
    selector: *selector
    updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}
    template:
      metadata: {labels: {app: web, tier: a}}
      spec: {containers: [{name: web, image: "web:1", volumeMounts: [{name: data, mountPath: /data}]}]}
    volumeClaimTemplates:
      - metadata: {name: data}
        spec: &claim {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 2Gi}}}
Job:
  apiVersion: batch/v1
  spec: &job
    backoffLimit: 1
    template:
      spec:
        restartPolicy: Never
        containers: [{name: run, image: "run:1", args: [a], env: [{name: A, value: a}], resources: {limits: {cpu: 500m}}}]
CronJob:
  apiVersion: batch/v1
  spec: {schedule: 0 3 * * *, concurrencyPolicy: Forbid, jobTemplate: {spec: *job}}
Service:
  apiVersion: v1
  spec:
    selector: {app: web}
    ports: [{name: http, port: 80, targetPort: http}, {name: dns, port: 53, protocol: UDP}]
Ingress:
  apiVersion: networking.k8s.io/v1
  spec:
    ingressClassName: nginx
    tls: [{hosts: ["*.example.com"], secretName: tls}]
    rules:
      - host: a.example.com
        http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
NetworkPolicy:
  apiVersion: networking.k8s.io/v1
  spec:
    podSelector: {matchExpressions: [{key: app, operator: Exists}]}
    policyTypes: [Ingress]
    ingress:
      - ports: [{port: 80, endPort: 90, protocol: TCP}]
        from: [{podSelector: {}}, {ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}]
ConfigMap: {apiVersion: v1, immutable: true, data: {a: b}, binaryData: {c: YQ==}}
Secret: {apiVersion: v1, immutable: true, data: {password: aHVudGVyMg==}}
PersistentVolumeClaim: {apiVersion: v1, spec: *claim}
PersistentVolume:
  apiVersion: v1
  spec: {accessModes: [ReadWriteMany], capacity: {storage: 1Gi}, nfs: {server: nas, path: /a}}
StorageClass: {apiVersion: storage.k8s.io/v1, provisioner: example.com/disk, parameters: {type: ssd}}
Role: {apiVersion: &rbac rbac.authorization.k8s.io/v1, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
ClusterRole: {apiVersion: *rbac, rules: [{nonResourceURLs: [/metrics], verbs: [get]}]}
RoleBinding: {apiVersion: *rbac, roleRef: {kind: Role, name: a}, subjects: [{kind: ServiceAccount, name: a}]}
ClusterRoleBinding: {apiVersion: *rbac, roleRef: {kind: ClusterRole, name: a}, subjects: [{kind: User, name: a}]}
HorizontalPodAutoscaler:
  apiVersion: autoscaling/v2
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
    minReplicas: 2
    maxReplicas: 4
    metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]
    behavior: {scaleDown: {stabilizationWindowSeconds: 60, policies: [{type: Pods, value: 1, periodSeconds: 60}]}}
PodDisruptionBudget: {apiVersion: policy/v1, spec: {minAvailable: 1, selector: *selector}}
PriorityClass: {apiVersion: scheduling.k8s.io/v1, value: 10}
MutatingWebhookConfiguration:
  apiVersion: admissionregistration.k8s.io/v1
  webhooks:
    - name: pods.example.com
      sideEffects: None
      admissionReviewVersions: [v1]
      clientConfig: {service: {name: hook, namespace: hook, path: /a}}
      rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [queues]}]
Service/balanced:
  kind: Service
  apiVersion: v1
  spec:
    type: LoadBalancer
    selector: {app: web}
    ports: [{name: http, port: 80, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
    externalTrafficPolicy: Local
    loadBalancerClass: example.com/lb
    loadBalancerSourceRanges: [192.0.2.0/24]
    sessionAffinity: ClientIP
    sessionAffinityConfig: {clientIP: {timeoutSeconds: 60}}
    ipFamilies: [IPv4]
    ipFamilyPolicy: PreferDualStack
    trafficDistribution: PreferClose
Service/headless: {kind: Service, apiVersion: v1, spec: {type: ClusterIP, clusterIP: None, selector: {app: web}, ports: [{port: 80}]}}
Service/external: {kind: Service, apiVersion: v1, spec: {type: ExternalName, externalName: db.example.com}}
Endpoints:
  apiVersion: v1
  subsets:
    - addresses: [{ip: 192.0.2.1, hostname: a, nodeName: a}]
      notReadyAddresses: [{ip: 192.0.2.2}]
      ports: [{name: http, port: 80, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
EndpointSlice:
  apiVersion: discovery.k8s.io/v1
  addressType: IPv4
  endpoints: [{addresses: [192.0.2.1], hostname: a, nodeName: a, zone: a, hints: {forZones: [{name: a}]}}]
  ports: [{name: http, port: 80, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
IngressClass:
  apiVersion: networking.k8s.io/v1
  spec:
    controller: example.com/ingress
    parameters: {apiGroup: example.com, kind: Settings, name: a, scope: Namespace, namespace: a}
ServiceCIDR: {apiVersion: networking.k8s.io/v1, spec: {cidrs: [198.51.100.0/24]}}
Namespace:
  apiVersion: v1
  metadata: {labels: {pod-security.kubernetes.io/enforce: baseline, pod-security.kubernetes.io/enforce-version: v1.30}}
  spec: {finalizers: [kubernetes]}
ServiceAccount: {apiVersion: v1, automountServiceAccountToken: false, imagePullSecrets: [{name: a}], secrets: [{name: a}]}
Node:
  apiVersion: v1
  spec: {podCIDR: 192.0.2.0/24, providerID: a, taints: [{key: gpu, value: a, effect: NoSchedule}]}
LimitRange:
  apiVersion: v1
  metadata: {namespace: limited}  # or they would bind the objects of other tests
  spec:
    limits:
      - {type: Container, min: {cpu: 100m}, defaultRequest: {cpu: 200m}, default: {cpu: 500m}, max: {cpu: "2"}}
      - {type: Pod, min: {memory: 1Gi}, max: {memory: 4Gi}, maxLimitRequestRatio: {memory: "2"}}
      - {type: PersistentVolumeClaim, max: {storage: 10Gi}}
ResourceQuota:
  apiVersion: v1
  metadata: {namespace: limited}
  spec:
    hard: {pods: "1000", requests.cpu: "100", count/jobs.batch: "1000"}
    scopes: [NotTerminating]
    scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [rare]}]}
PersistentVolumeClaim/restored:
  kind: PersistentVolumeClaim
  apiVersion: v1
  metadata: {annotations: {volume.beta.kubernetes.io/storage-class: fast}}
  spec:
    accessModes: [ReadWriteOnce]
    volumeName: a
    selector: {matchLabels: {tier: a}}
    dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: a}
    resources: {requests: {storage: 2Gi}}
PersistentVolume/csi:
  kind: PersistentVolume
  apiVersion: v1
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Gi}
    persistentVolumeReclaimPolicy: Delete
    csi: {driver: disk.example.com, volumeHandle: a, volumeAttributes: {a: b}, nodePublishSecretRef: {name: a, namespace: a}}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}
StorageClass/zoned:
  kind: StorageClass
  apiVersion: storage.k8s.io/v1
  provisioner: example.com/disk
  reclaimPolicy: Retain
  volumeBindingMode: WaitForFirstConsumer
  allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a, b]}]}]
VolumeAttributesClass: {apiVersion: storage.k8s.io/v1, driverName: disk.example.com, parameters: {iops: "3000"}}
CSIDriver:
  apiVersion: storage.k8s.io/v1
  spec:
    attachRequired: false
    fsGroupPolicy: File
    volumeLifecycleModes: [Ephemeral]
    tokenRequests: [{audience: a, expirationSeconds: 600}]
CSINode:
  apiVersion: storage.k8s.io/v1
  spec: {drivers: [{name: disk.example.com, nodeID: a, topologyKeys: [zone], allocatable: {count: 8}}]}
CSIStorageCapacity:
  {apiVersion: storage.k8s.io/v1, storageClassName: fast, capacity: 1Gi, nodeTopology: {matchLabels: {zone: a}}}
VolumeAttachment:
  {apiVersion: storage.k8s.io/v1, spec: {attacher: disk.example.com, nodeName: a, source: {persistentVolumeName: a}}}
ClusterRole/aggregated:
  kind: ClusterRole
  apiVersion: rbac.authorization.k8s.io/v1
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {example.com/aggregate: "true"}}]}
HorizontalPodAutoscaler/metrics:
  kind: HorizontalPodAutoscaler
  apiVersion: autoscaling/v2
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
    maxReplicas: 4
    metrics:
      - {type: Pods, pods: {metric: {name: a}, target: {type: AverageValue, averageValue: "1"}}}
      - {type: External, external: {metric: {name: a}, target: {type: Value, value: "1"}}}
      - type: Object
        object: {describedObject: {kind: Service, name: a}, metric: {name: a}, target: {type: Value, value: "1"}}
      - type: ContainerResource
        containerResource: {name: cpu, container: a, target: {type: Utilization, averageUtilization: 80}}
HorizontalPodAutoscaler/v1:
  kind: HorizontalPodAutoscaler
  apiVersion: autoscaling/v1
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
    maxReplicas: 4
    targetCPUUtilizationPercentage: 80
RuntimeClass:
  apiVersion: node.k8s.io/v1
  handler: runsc
  overhead: {podFixed: {cpu: 100m}}
  scheduling: {nodeSelector: {sandbox: a}, tolerations: [{key: sandbox, operator: Exists, effect: NoSchedule}]}
Lease: {apiVersion: coordination.k8s.io/v1, spec: {holderIdentity: a, leaseDurationSeconds: 15, leaseTransitions: 1}}
ValidatingWebhookConfiguration:
  apiVersion: admissionregistration.k8s.io/v1
  webhooks:
    - name: queues.example.com
      sideEffects: None
      admissionReviewVersions: [v1, v1beta1]
      clientConfig: {url: "https://hook.invalid/a"}
      namespaceSelector: {matchLabels: {checked: a}}
      matchConditions: [{name: people, expression: "!request.userInfo.username.startsWith('system:')"}]
      rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [queues, queues/status]}]
ValidatingAdmissionPolicy:
  apiVersion: admissionregistration.k8s.io/v1
  spec:
    paramKind: {apiVersion: example.com/v1, kind: Limit}
    matchConstraints:
      resourceRules:
        - {operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [queues], resourceNames: [a]}
    matchConditions: [{name: shop, expression: "namespaceObject.metadata.name == 'shop'"}]
    variables: [{name: size, expression: object.spec.size}]
    validations:
      - {expression: variables.size <= params.most, message: too big, messageExpression: "'too big'", reason: Invalid}
    auditAnnotations: [{key: size, valueExpression: string(variables.size)}]
ValidatingAdmissionPolicyBinding:
  apiVersion: admissionregistration.k8s.io/v1
  spec:
    policyName: absent
    validationActions: [Warn, Audit]
    paramRef: {name: a, parameterNotFoundAction: Allow}
    matchResources: {objectSelector: {matchLabels: {checked: a}}}
FlowSchema:
  apiVersion: flowcontrol.apiserver.k8s.io/v1
  spec:
    priorityLevelConfiguration: {name: workload-low}
    matchingPrecedence: 1000
    distinguisherMethod: {type: ByUser}
    rules:
      - subjects: [{kind: ServiceAccount, serviceAccount: {name: a, namespace: a}}, {kind: User, user: {name: a}}]
        resourceRules: [{verbs: [get], apiGroups: [apps], resources: [deployments], namespaces: [a]}]
        nonResourceRules: [{verbs: [get], nonResourceURLs: [/metrics]}]
PriorityLevelConfiguration:
  apiVersion: flowcontrol.apiserver.k8s.io/v1
  spec:
    type: Limited
    limited:
      nominalConcurrencyShares: 1
      lendablePercent: 50
      limitResponse: {type: Queue, queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}}
CertificateSigningRequest:
  apiVersion: certificates.k8s.io/v1
  spec:
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHTE1EOENBUUF3RERFS01BZ0dBMVVFQXd3QllUQXFNQVVHQXl0bGNBTWhBQTBQQWRIemZmNldzaEZRQ1ZKbApqMXZtU29FSHhvSG11dXU1WlVtc3NyZmNvQUF3QlFZREsyVndBMEVBYmU2WHAzWkF2dGFKQnlGNmVmV2pqYWwwClBQRlJzOVF1SktERHZRbFlNeVNnT1lueVA4QkRhRkJic25TMGhJUmRoV3lqdy9SR0l3czE2dk9NeTRoeEJnPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
    signerName: example.com/signer
    expirationSeconds: 600
    usages: [client auth]
DeviceClass:
  apiVersion: resource.k8s.io/v1
  spec:
    selectors: [{cel: {expression: device.driver == 'gpu.example.com'}}]
    config: [{opaque: {driver: gpu.example.com, parameters: {shared: true}}}]
ResourceClaim:
  apiVersion: resource.k8s.io/v1
  spec: &devices
    devices:
      requests:
        - {name: gpu, exactly: {deviceClassName: gpu, allocationMode: ExactCount, count: 2}}
        - {name: nic, firstAvailable: [{name: fast, deviceClassName: nic}]}
      constraints: [{requests: [gpu, nic/fast], matchAttribute: example.com/numa}]
ResourceClaimTemplate: {apiVersion: resource.k8s.io/v1, spec: {spec: *devices}}
ResourceSlice:
  apiVersion: resource.k8s.io/v1
  spec:
    driver: gpu.example.com
    nodeName: a
    pool: {name: a, generation: 1, resourceSliceCount: 1}
    devices: [{name: gpu, attributes: {model: {string: a}}, capacity: {memory: {value: 1Gi}}}]
