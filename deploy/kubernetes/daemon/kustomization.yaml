# What every rig has. An overlay gives it a prefix, a label and a rig.toml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: coincide
resources:
  - daemon.yaml
