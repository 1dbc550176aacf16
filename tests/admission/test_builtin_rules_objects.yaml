# Valid objects, which the tables edit and the fuzz test mutates. Each is named by its kind.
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
