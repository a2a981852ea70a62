{{- if not .Values.shadow -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
{{- if not .Values.priorityClass.name }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
value: {{ int64 .Values.priorityClass.value }}
description: Berth's own pods. Without them, no pod that names Berth is scheduled.
{{- end }}
{{- end }}
