# Keeps GPUs and other extended resources usable. Nodes without any are filled evenly, as by default.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - name: GpuPacking
