# Three nodes, one of them set aside for GPU work. `kubectl get nodes -o yaml` would do as well.
apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels: {topology.kubernetes.io/zone: east}
status:
  allocatable: {cpu: 4, memory: 16Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  labels: {topology.kubernetes.io/zone: west}
status:
  allocatable: {cpu: 4, memory: 16Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {topology.kubernetes.io/zone: west}
spec:
  taints:
    - {key: dedicated, value: gpu, effect: NoSchedule}
status:
  allocatable: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 2}
