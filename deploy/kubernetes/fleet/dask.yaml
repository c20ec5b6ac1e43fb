# The cluster runs coincide's own image, since it must have the same release as the daemons.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: dask, app.kubernetes.io/component: dask-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dask, app.kubernetes.io/component: dask-scheduler}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          image: coincide
          command: [dask, scheduler, --protocol=tls, --port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:8787"]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: dask-scheduler
spec:
  selector: {app.kubernetes.io/name: dask, app.kubernetes.io/component: dask-scheduler}
  ports:
    - {name: scheduler, port: 8786}
---
# The daemons' learners run here. Each keeps up to a quarter of its daemon's memory.budget_mib on the GPU.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-gpu
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: dask, app.kubernetes.io/component: dask-gpu}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dask, app.kubernetes.io/component: dask-gpu}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          image: coincide-cuda
          command: [dask, worker, "tls://dask-scheduler:8786", --no-dashboard, --nthreads=2, --resources=GPU=1]
          resources:
            requests: {cpu: "3", memory: 8Gi}
            limits: {memory: 12Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: data
          persistentVolumeClaim: {claimName: fleet-data}
---
# Each thread replays one rig at a time. Raise the replicas for a large fleet.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-cpu
spec:
  replicas: 2
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: dask, app.kubernetes.io/component: dask-cpu}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dask, app.kubernetes.io/component: dask-cpu}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          image: coincide
          command: [dask, worker, "tls://dask-scheduler:8786", --no-dashboard, --nthreads=4]
          resources:
            requests: {cpu: "4", memory: 6Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: data
          persistentVolumeClaim: {claimName: fleet-data}
---
# The recordings and their results, which every worker must see.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fleet-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dask
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: dask}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
