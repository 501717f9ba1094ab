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
  serviceType: ClusterIP
  storage:
    size: 100Gi
    className: ""
  resources:
    requests: { cpu: "1", memory: 2Gi }
  nodeSelector: {}
  tolerations: []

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
