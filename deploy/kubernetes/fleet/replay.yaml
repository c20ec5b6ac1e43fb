# Each night, replays the recordings that are new or have changed. To run it now:
#   kubectl create job --from=cronjob/fleet-replay fleet-now
apiVersion: batch/v1
kind: CronJob
metadata:
  name: fleet-replay
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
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
              args: [fleet, /data/recordings, --each, --out, /data/results, --scheduler, "tls://dask-scheduler:8786"]
              resources:
                requests: {cpu: 250m, memory: 512Mi}
                limits: {memory: 2Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: data, mountPath: /data}
                - {name: dask, mountPath: /etc/dask, readOnly: true}
          volumes:
            - {name: tmp, emptyDir: {}}
            - name: data
              persistentVolumeClaim: {claimName: fleet-data}
            - name: dask
              projected:
                sources:
                  - configMap: {name: dask}
                  - secret: {name: dask-tls}
