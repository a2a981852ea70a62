# Puts each pod on the emptiest node, and a workload's replicas apart. Berth does the same without a file.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
