# kubectl apply -k deploy/kubernetes/fleet
# Rigs beside one Dask cluster, whose GPU their learners share. For each further rig, copy a folder and list it here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - pump
  - fan
  - dask.yaml
  - replay.yaml
configMapGenerator:
  - name: dask
    files: [tls.yaml]
images:  # Give each a newName: the place that you pushed it to.
  - {name: coincide, newTag: cpu}
  - {name: coincide-cuda, newName: coincide, newTag: cuda}
patches:
  # Every daemon and every part of the cluster gets Dask's settings, and the certificates from the secret dask-tls.
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value:
          name: dask
          projected:
            sources:
              - configMap: {name: dask}
              - secret: {name: dask-tls}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: dask, mountPath: /etc/dask, readOnly: true}
  # A daemon that does not train needs one core.
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=coincide}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: "1"}
