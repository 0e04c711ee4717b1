# One Deployment for each role. First create the configuration and its secrets:
#   kubectl create configmap autobid --from-file=deploy/autobid.toml
#   kubectl create secret generic autobid --from-env-file=secrets.env
# and replace the image with the one that you built from deploy/Dockerfile.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: {name: autobid}
    spec:
      selector: {app: autobid, role: http}
      ports: [{name: http, port: 8700}]

  # A second controller stands by, and takes a shard over within kafka.session_seconds.
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: autobid-controller}
    spec:
      replicas: 2
      selector: {matchLabels: {app: autobid, role: controller}}
      template:
        metadata: {labels: {app: autobid, role: controller}}
        spec:
          <<: &pod
            automountServiceAccountToken: false
            enableServiceLinks: false
            terminationGracePeriodSeconds: 45
            securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
            volumes:
              - {name: config, configMap: {name: autobid}}
              - {name: scratch, emptyDir: {}}
          containers:
            - args: [run, --role, controller]
              resources: {requests: {cpu: "1", memory: 2Gi}}
              <<: &container
                name: autobid
                image: autobid:0.1.0
                env:
                  - {name: AUTOBID_CONFIG, value: /etc/autobid/autobid.toml}
                  - {name: AUTOBID_HTTP__HOST, value: 0.0.0.0}
                  - {name: AUTOBID_HTTP__PROBE_PORT, value: "8700"}
                envFrom: [{secretRef: {name: autobid}}]
                ports: [{name: http, containerPort: 8700}]
                startupProbe: {httpGet: {path: /health, port: http}, periodSeconds: 5, failureThreshold: 60}
                livenessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 10, failureThreshold: 6}
                readinessProbe: {httpGet: {path: /ready, port: http}, timeoutSeconds: 5}
                securityContext:
                  allowPrivilegeEscalation: false
                  readOnlyRootFilesystem: true
                  capabilities: {drop: [ALL]}
                volumeMounts:
                  - {name: config, mountPath: /etc/autobid, readOnly: true}
                  - {name: scratch, mountPath: /tmp}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: autobid-intake}
    spec:
      replicas: 2
      selector: {matchLabels: {app: autobid, role: intake}}
      template:
        metadata: {labels: {app: autobid, role: intake}}
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [run, --role, intake]
              resources: {requests: {cpu: 250m, memory: 512Mi}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: autobid-index-writer}
    spec:
      replicas: 2
      selector: {matchLabels: {app: autobid, role: index-writer}}
      template:
        metadata: {labels: {app: autobid, role: index-writer}}
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [run, --role, index-writer]
              resources: {requests: {cpu: 250m, memory: 1Gi}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: autobid-history-writer}
    spec:
      replicas: 1
      selector: {matchLabels: {app: autobid, role: history-writer}}
      template:
        metadata: {labels: {app: autobid, role: history-writer}}
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [run, --role, history-writer]
              resources: {requests: {cpu: 250m, memory: 1Gi}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: autobid-http}
    spec:
      replicas: 2
      selector: {matchLabels: {app: autobid, role: http}}
      template:
        metadata: {labels: {app: autobid, role: http}}
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [run, --role, http]
              resources: {requests: {cpu: 250m, memory: 512Mi}}
