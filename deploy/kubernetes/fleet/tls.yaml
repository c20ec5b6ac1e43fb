# Dask's settings, as /etc/dask/tls.yaml. Whoever holds the key can run programs on every machine that uses it.
distributed:
  comm:
    require-encryption: true
    tls:
      ca-file: /etc/dask/tls.crt
      scheduler: {cert: /etc/dask/tls.crt, key: /etc/dask/tls.key}
      worker: {cert: /etc/dask/tls.crt, key: /etc/dask/tls.key}
      client: {cert: /etc/dask/tls.crt, key: /etc/dask/tls.key}
