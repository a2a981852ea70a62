apiVersion: v1
kind: Pod
metadata:
  name: worker
spec:
  containers:
    - name: worker
      image: shop/worker:1
      resources:
        limits: {cpu: 0.5, memory: 1Gi}
