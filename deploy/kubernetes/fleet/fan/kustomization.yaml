apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namePrefix: fan-
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/instance: fan
resources:
  - ../../daemon
configMapGenerator:
  - name: coincide
    files: [rig.toml]
