# For the Prometheus Operator, which ignores annotations. List it under resources in the kustomization.yaml beside it.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: coincide
spec:
  jobLabel: job
  podTargetLabels: [app.kubernetes.io/instance]  # CoincideDown knows a rig by it
  selector:
    matchLabels: {app.kubernetes.io/name: coincide}
  podMetricsEndpoints:
    - port: http
