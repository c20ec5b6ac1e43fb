# kubectl apply -k deploy/kubernetes
# One rig with a GPU of its own. The folder fleet has several rigs that share one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namePrefix: pump-
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: coincide
      app.kubernetes.io/instance: pump
resources:
  - daemon
configMapGenerator:
  - name: coincide
    files: [rig.toml]
images:
  - name: coincide
    newTag: cuda  # and newName: the place that you pushed it to
# Remove this patch, and use the cpu image, to learn on the CPU. CUDA's libraries take much of the memory.
patches:
  - target: {kind: Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/resources/limits
        value: {memory: 6Gi, nvidia.com/gpu: 1}
