image:
  # Build deploy/docker/Dockerfile, and push it where the cluster can pull it.
  repository: gpuledger
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret with tls.crt and tls.key. The certificate must name RELEASE-server.NAMESPACE.svc.
tlsSecret: gpuledger-tls

# A Secret with the tokens admin and monitor. Make each with:
#   echo glt_$(openssl rand -hex 8)_$(openssl rand -hex 32)
tokenSecret: gpuledger-tokens
# A Secret with the token collector, and the certificate's authority as ca.crt. It is apart because
# every GPU node can read the whole of it.
collectorSecret: gpuledger-collector
# Counted from when the ledger first sees each of them.
tokenLife: 365d

server:
  # Keys of the configuration file's [serve], such as provider, backup_to and archive_after.
  settings:
    log_format: json
  # For OTEL_* variables, and a bucket's AWS_* credentials.
  env: []
  envFrom: []
  # A Secret with webhooks.toml, the file of `serve --webhooks`. It is read as a server starts.
  webhooksSecret: ""
  # A Secret with oidc.toml, the file of `serve --oidc`. It needs public_url among the settings.
  oidcSecret: ""
  serviceType: ClusterIP
  # Set it where a pod's first address is IPv6.
  ipv6: false
  # For each server: the ledger, or the cache of a shared one.
  storage:
    size: 100Gi
    className: ""
  resources:
    requests: { cpu: "1", memory: 2Gi }
  nodeSelector: {}
  tolerations: []

# Several servers share one ledger, through PostgreSQL and a bucket.
shared:
  enabled: false
  replicas: 2
  # A Secret with url, as postgres://USER@HOST:PORT/DATABASE, and with password unless the URL has it.
  databaseSecret: gpuledger-database
  # A Secret with ca.crt, if no public authority signed PostgreSQL's certificate. End the URL with
  # ?sslrootcert=/run/gpuledger/database/ca.crt
  databaseCaSecret: ""
  # s3://BUCKET/PREFIX, apart from backup_to. Its credentials go in server.env or server.envFrom.
  store: ""
  # A ReadWriteMany claim that user 10001 can write to, for the signing key. The servers make and replace
  # that key, so it cannot be a Secret. The claim is yours to make, so that no uninstall deletes it.
  keysClaim: ""
  # Moves this release's embedded ledger in. It needs replicas: 1. Once the pod is ready, remove it and
  # raise replicas.
  moveIn: false

# Restores a backup onto a new volume before the server starts. A shared ledger needs shared.replicas: 1, a
# new database and a new shared.store. Once the pod is ready, run `gpuledger resume` and remove these values.
restore:
  # s3://BUCKET/PREFIX
  from: ""
  # The backup's number. Default: the newest.
  backup: ""
  # A Secret with the files of your copy of the ledger's keys folder.
  keySecret: ""
  # The public key that the ledger must have signed with, as `gpuledger key` prints it.
  publicKey: ""

collector:
  enabled: true
  # Keys of [collect].
  settings:
    log_format: json
  env: []
  # NVIDIA's container runtime. Leave it empty where that is the default one.
  runtimeClassName: nvidia
  # Makes allocations of the pods that hold GPUs.
  pods: true
  # To see MIG instances. The runtime grants that only to a container with CAP_SYS_ADMIN.
  mig: false
  # For MIG under NVIDIA's container toolkit 1.18 to 1.20.0, which ignores that grant.
  privileged: false
  spoolPath: /var/lib/gpuledger-collector
  resources:
    requests: { cpu: 10m, memory: 48Mi }
    limits: { memory: 256Mi }
  nodeSelector:
    nvidia.com/gpu.present: "true"
  # The collector holds the driver, so it must leave a node before the GPU Operator can upgrade that.
  # The Operator pauses this label of its own exporter meanwhile. A node without the label is not affected.
  pauseLabel: nvidia.com/gpu.deploy.dcgm-exporter
  tolerations:
    - operator: Exists
