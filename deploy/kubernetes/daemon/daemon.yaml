apiVersion: apps/v1
kind: Deployment
metadata:
  name: coincide
spec:
  replicas: 1
  strategy:
    type: Recreate  # two daemons cannot share a state folder
  selector:
    matchLabels: {app.kubernetes.io/name: coincide}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: coincide
        job: coincide  # for CoincideDown: a scrape by annotation copies the pod's labels to its series
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coincide
          image: coincide
          ports:
            - {name: output, containerPort: 5700}
            - {name: http, containerPort: 9464}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 3Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 36
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/coincide, readOnly: true}
            - {name: state, mountPath: /var/lib/coincide}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: coincide}
        - name: state
          persistentVolumeClaim: {claimName: coincide}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: coincide
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: coincide
spec:
  # Ready means that there is a model. Senders and subscribers must get through before that.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: coincide}
  ports:
    - {name: output, port: 5700}
    - {name: http, port: 9464}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coincide
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: coincide}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: 9464
