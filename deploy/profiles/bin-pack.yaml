# Puts each pod on the fullest node that has room, so that an autoscaler can remove the empty ones.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        disabled:
          # It would draw pods to empty nodes, whose CPU and memory are in balance.
          - name: NodeResourcesBalancedAllocation
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
      # Replicas may share a node, unless their own topologySpreadConstraints say otherwise.
      - name: PodTopologySpread
        args:
          defaultingType: List
