apiVersion: v2
name: berth
description: A Kubernetes secondary scheduler that judges every node at once
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
