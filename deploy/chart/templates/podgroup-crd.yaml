{{- if .Values.podGroupCRD.enabled -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
  labels:
    {{- include "berth.labels" . | nindent 4 }}
  annotations:
    # Deleting the CRD would delete every PodGroup in the cluster.
    helm.sh/resource-policy: keep
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames: [pg, pgs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Pods that start together or not at all. Each names it in the label scheduling.x-k8s.io/pod-group.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                minMember:
                  description: No member is placed unless this many can be.
                  type: integer
                  format: int32
                  minimum: 1
                minResources:
                  description: No member is placed unless the cluster has this much room for the group.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                scheduleTimeoutSeconds:
                  description: The longest that the group may hold room while it waits for more.
                  type: integer
                  format: int32
            status:
              type: object
              properties:
                phase:
                  description: How far the group has come.
                  type: string
                message:
                  description: Why a member waits. Berth adds this field to the API.
                  type: string
                message:
                  description: Why a member is not bound.
                  type: string
                occupiedBy:
                  description: The workload that the members belong to.
                  type: string
                running:
                  description: Members that are running.
                  type: integer
                  format: int32
                succeeded:
                  description: Members that have succeeded.
                  type: integer
                  format: int32
                failed:
                  description: Members that have failed.
                  type: integer
                  format: int32
                scheduleStartTime:
                  description: When the group was first tried.
                  type: string
                  format: date-time
{{- end }}
