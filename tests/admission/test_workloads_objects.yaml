# Valid objects for the differential test. Each pod is tried by itself, and as the template of each workload.
pods:
  volumes:
    spec:
      serviceAccountName: web
      containers:
        - name: web
          image: web
          securityContext: {privileged: true}
          volumeMounts:
            - {name: files, mountPath: /a, readOnly: true, recursiveReadOnly: Enabled, mountPropagation: None}
            - {name: all, mountPath: /b, subPathExpr: $(A), mountPropagation: Bidirectional}
          volumeDevices: [{name: disk, devicePath: /dev/a}, {name: scratch, devicePath: /dev/b}]
      volumes:
        - {name: disk, persistentVolumeClaim: {claimName: disk}}
        - {name: memory, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
        - {name: tls, secret: {secretName: tls, items: [{key: a, path: a, mode: 256}]}}
        - {name: driver, csi: {driver: example.com, nodePublishSecretRef: {name: a}}}
        - name: scratch
          ephemeral:
            volumeClaimTemplate:
              metadata: {labels: {a: b}, annotations: {a: b}}
              spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
        - name: files
          downwardAPI:
            items:
              - {path: labels, fieldRef: {fieldPath: metadata.labels}}
              - {path: cpu, resourceFieldRef: {containerName: web, resource: limits.cpu, divisor: 1m}}
        - name: all
          projected:
            sources:
              - secret: {name: a, items: [{key: a, path: a}]}
              - configMap: {name: a, items: [{key: a, path: b}]}
              - downwardAPI: {items: [{path: c, fieldRef: {fieldPath: "metadata.annotations['a']"}}]}
              - serviceAccountToken: {path: token, expirationSeconds: 600}
  vendors:
    spec:
      containers: [{name: web, image: "web:latest"}]
      volumes:
        - {name: a, awsElasticBlockStore: {volumeID: a, partition: 1}}
        - {name: b, azureDisk: {diskName: a, diskURI: "https://example.com/a"}}
        - {name: c, azureFile: {secretName: a, shareName: a}}
        - {name: d, cephfs: {monitors: [a]}}
        - {name: e, cinder: {volumeID: a, secretRef: {name: a}}}
        - {name: f, fc: {targetWWNs: [a], lun: 0}}
        - {name: g, flexVolume: {driver: a, options: {a: b}}}
        - {name: h, flocker: {datasetName: a}}
        - {name: i, gcePersistentDisk: {pdName: a}}
        - {name: j, gitRepo: {repository: a, directory: a}}
        - {name: k, glusterfs: {endpoints: a, path: a}}
        - {name: l, hostPath: {path: /a}}
        - {name: m, iscsi: {targetPortal: a, iqn: "iqn.2001-04.com.example:a", lun: 0, initiatorName: eui.0123456789abcdef}}
        - {name: "n", nfs: {server: a, path: /a}}
        - {name: o, photonPersistentDisk: {pdID: a}}
        - {name: p, portworxVolume: {volumeID: a}}
        - {name: q, quobyte: {registry: "a:1,b:2", volume: a}}
        - {name: r, rbd: {monitors: [a], image: a}}
        - {name: s, scaleIO: {gateway: a, system: a, volumeName: a, secretRef: {name: a}}}
        - {name: t, storageos: {volumeName: a, volumeNamespace: a}}
        - {name: u, vsphereVolume: {volumePath: a}}
  containers:
    spec:
      terminationGracePeriodSeconds: 20
      initContainers:
        - {name: init, image: "example.com:5000/init", resources: {limits: {cpu: 1}}}
        - {name: proxy, image: "proxy:1", restartPolicy: Always, startupProbe: {tcpSocket: {port: 80}}}
      containers:
        - name: web
          image: "web:1"
          ports: [{name: http, containerPort: 80, hostPort: 80}, {containerPort: 53, protocol: UDP}]
          env:
            - {name: A, value: a}
            - {name: B, valueFrom: {configMapKeyRef: {name: a, key: a}}}
            - {name: C, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: "metadata.labels['a']"}}}
            - {name: D, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
          envFrom: [{prefix: A_, secretRef: {name: a}}]
          livenessProbe: {httpGet: {port: http, httpHeaders: [{name: Host, value: a}]}, terminationGracePeriodSeconds: 1}
          readinessProbe: {grpc: {port: 81}, successThreshold: 2}
          lifecycle: {postStart: {exec: {command: [a]}}, preStop: {sleep: {seconds: 10}}}
          resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
  resources:
    spec:
      resourceClaims: [{name: gpu, resourceClaimName: a}, {name: nic, resourceClaimTemplateName: a}]
      resources: {requests: {cpu: 2}, limits: {cpu: 3, memory: 2Gi, hugepages-2Mi: 8Mi}}
      initContainers:
        - {name: proxy, image: a, restartPolicy: Always, resources: {requests: {cpu: 500m}}}
        - {name: init, image: a, resources: {requests: {cpu: 1500m}}}
      containers:
        - name: web
          image: a
          resources:
            requests: {cpu: 1, example.com/gpu: 1}
            limits: {cpu: 2, memory: 1Gi, example.com/gpu: 1, hugepages-2Mi: 4Mi}
            claims: [{name: gpu, request: a}, {name: nic}]
  linux:
    metadata:
      annotations:
        container.apparmor.security.beta.kubernetes.io/web: localhost/a
        seccomp.security.alpha.kubernetes.io/pod: runtime/default
        controller.kubernetes.io/pod-deletion-cost: "-1"
        scheduler.alpha.kubernetes.io/tolerations: '[{"key": "a"}]'
    spec:
      os: {name: linux}
      hostUsers: false
      shareProcessNamespace: true
      securityContext:
        runAsUser: 1
        supplementalGroups: [1]
        supplementalGroupsPolicy: Strict
        seLinuxChangePolicy: Recursive
        seccompProfile: {type: RuntimeDefault}
        appArmorProfile: {type: Localhost, localhostProfile: a}
        sysctls: [{name: net.core.somaxconn, value: "1"}, {name: kernel/sem, value: "1"}]
      containers:
        - name: web
          image: a
          securityContext:
            procMount: Unmasked
            allowPrivilegeEscalation: false
            capabilities: {add: [SYS_ADMIN]}
            seccompProfile: {type: Localhost, localhostProfile: a}
  windows:
    spec:
      os: {name: windows}
      hostNetwork: true
      securityContext: {windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM'}}
      containers:
        - {name: web, image: a, ports: [{containerPort: 80}], securityContext: {windowsOptions: {gmsaCredentialSpecName: a}}}
        - {name: log, image: a, ports: [{containerPort: 81}], securityContext: {windowsOptions: {hostProcess: true}}}
  network:
    spec:
      dnsPolicy: None
      dnsConfig: {nameservers: [10.0.0.1, "::1"], searches: [example.com.], options: [{name: ndots, value: "1"}]}
      hostAliases: [{ip: 10.0.0.1, hostnames: [a.b]}]
      hostname: a
      subdomain: a
      serviceAccount: web
      readinessGates: [{conditionType: example.com/ready}]
      imagePullSecrets: [{name: a}]
      containers: [{name: web, image: a}]
  scheduling:
    spec:
      containers: [{name: web, image: a}]
      schedulingGates: [{name: a}, {name: example.com/b}]
      nodeSelector: {a: b}
      tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 1}, {key: b, operator: Exists}]
      topologySpreadConstraints:
        - maxSkew: 1
          minDomains: 2
          topologyKey: zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: web}}
          matchLabelKeys: [version]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: a, operator: Gt, values: ["1"]}]
                matchFields: [{key: metadata.name, operator: In, values: [a]}]
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: a, operator: In, values: [a]}]}}
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: zone
              namespaces: [a]
              labelSelector: {matchExpressions: [{key: a, operator: In, values: [a]}]}
              matchLabelKeys: [b]
              mismatchLabelKeys: [c]
# `template: {}` stands for the pod.
workloads:
  - {apiVersion: v1, kind: PodTemplate, template: {}}
  - {apiVersion: v1, kind: ReplicationController, spec: {replicas: 1, template: {}}}
  - {apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {a: b}}
  - {apiVersion: apps/v1, kind: ReplicaSet, spec: {selector: &selector {matchLabels: {app: web}}, template: {}}}
  - apiVersion: apps/v1
    kind: Deployment
    spec:
      selector: {matchExpressions: [{key: app, operator: In, values: [web]}]}
      minReadySeconds: 5
      strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
      template: {}
  - apiVersion: apps/v1
    kind: DaemonSet
    spec: {selector: *selector, updateStrategy: {rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}}, template: {}}
  - apiVersion: apps/v1
    kind: StatefulSet
    spec:
      selector: *selector
      serviceName: web
      ordinals: {start: 1}
      revisionHistoryLimit: 2
      persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
      updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
      volumeClaimTemplates:
        - metadata: {name: data, labels: {a: b}}
          spec: {accessModes: [ReadWriteOnce], storageClassName: a, resources: {requests: {storage: 1Gi}}}
      template: {}
  - {apiVersion: batch/v1, kind: Job, spec: {template: {}}}
  - {apiVersion: batch/v1, kind: Job, spec: {suspend: true, manualSelector: true, selector: *selector, template: {}}}
  - apiVersion: batch/v1
    kind: Job
    spec: &indexed
      completionMode: Indexed
      completions: 5
      parallelism: 2
      backoffLimitPerIndex: 1
      maxFailedIndexes: 2
      managedBy: example.com/queue
      podReplacementPolicy: Failed
      successPolicy: {rules: [{succeededIndexes: "0,2-3", succeededCount: 2}]}
      podFailurePolicy:
        rules:
          - {action: FailIndex, onExitCodes: {containerName: web, operator: In, values: [1, 2]}}
          - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
      template: {}
  - {apiVersion: batch/v1, kind: CronJob, spec: {schedule: 0 3 * * *, timeZone: Etc/UTC, jobTemplate: {spec: *indexed}}}
