# For the Prometheus Operator, which ignores annotations. List it under resources in kustomization.yaml.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: coincide
spec:
  jobLabel: job
  selector:
    matchLabels: {app.kubernetes.io/name: coincide, app.kubernetes.io/instance: pump}
  podMetricsEndpoints:
    - port: http
