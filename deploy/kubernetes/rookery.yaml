# Three members, which clients reach at rookery:2181. Set the image to the one that you built.
apiVersion: v1
kind: Service
metadata:
  name: rookery
spec:
  selector: {app: rookery}
  ports:
    - {name: client, port: 2181}
---
apiVersion: v1
kind: Service
metadata:
  name: rookery-peers
  labels: {app: rookery}
spec:
  clusterIP: None
  # Members must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector: {app: rookery}
  ports:
    - {name: quorum, port: 2888}
    - {name: election, port: 3888}
    - {name: metrics, port: 7000}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rookery
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: rookery}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rookery
spec:
  serviceName: rookery-peers
  replicas: 3
  # The first member cannot become ready alone.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: rookery}
  template:
    metadata:
      labels: {app: rookery}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: rookery}
      containers:
        - name: rookery
          image: rookery:latest
          imagePullPolicy: IfNotPresent
          command: [sh, -c, 'ZOO_MY_ID=`expr "${POD##*-}" + 1` exec entrypoint.sh']
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: ZOO_SERVERS
              value: >-
                server.1=rookery-0.rookery-peers:2888:3888;2181
                server.2=rookery-1.rookery-peers:2888:3888;2181
                server.3=rookery-2.rookery-peers:2888:3888;2181
            - {name: ZOO_DATA_LOG_DIR, value: /data}
            - {name: ZOO_INIT_LIMIT, value: "10"}
            - {name: ZOO_SYNC_LIMIT, value: "5"}
            - {name: ZOO_AUTOPURGE_PURGEINTERVAL, value: "1"}
            - name: ZOO_CFG_EXTRA
              value: >-
                quorumListenOnAllIPs=true
                metricsProvider.className=org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider
          ports:
            - {name: client, containerPort: 2181}
            - {name: quorum, containerPort: 2888}
            - {name: election, containerPort: 3888}
            - {name: admin, containerPort: 8080}
            - {name: metrics, containerPort: 7000}
          # The port opens once the data is loaded.
          startupProbe:
            tcpSocket: {port: client}
            periodSeconds: 2
            failureThreshold: 300
          # A member without a quorum is alive: a restart would not help it.
          livenessProbe:
            tcpSocket: {port: client}
          readinessProbe:
            httpGet: {path: /ready, port: admin}
            periodSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
