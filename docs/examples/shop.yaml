# A little too much for cluster.yaml: the pod `report` finds no room.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: shop/web:1
          resources:
            requests: {cpu: 900m, memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: report
spec:
  containers:
    - name: report
      image: shop/report:1
      resources:
        requests: {cpu: 2500m, memory: 4Gi}
