apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namePrefix: pump-
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/instance: pump
resources:
  - ../../daemon
configMapGenerator:
  - name: coincide
    files: [rig.toml]
