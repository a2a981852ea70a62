apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  {{- /* Shadows elect no leader, so a second one would count every bind again. */}}
  replicas: {{ if .Values.shadow }}{{ min .Values.replicas 1 }}{{ else }}{{ .Values.replicas }}{{ end }}
  # A replica goes only once its successor has synced, so a bad image or configuration stops the rollout.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "berth.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "berth.files" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      schedulerName: default-scheduler
      serviceAccountName: {{ include "berth.name" . }}
      {{- if .Values.priorityClass.name }}
      priorityClassName: {{ .Values.priorityClass.name | quote }}
      {{- else if not .Values.shadow }}
      priorityClassName: {{ include "berth.name" . }}
      {{- end }}
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      # Unlike anti-affinity, this lets a rollout surge on two nodes, and both replicas run where there is only one.
      topologySpreadConstraints:
        {{- range $key, $when := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          maxSkew: 1
          whenUnsatisfiable: {{ $when }}
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "berth.selector" $ | nindent 14 }}
        {{- end }}
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toYaml | nindent 8 }}
      {{- range $field := list "tolerations" "affinity" "imagePullSecrets" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: berth
          {{- with .Values.image }}
          {{- /* A values file's numbers are floats, and a long one would print with an exponent. */}}
          {{- $tag := ternary (int64 .tag) .tag (kindIs "float64" .tag) | toString | default $.Chart.AppVersion }}
          image: {{ print .repository ":" $tag (and .digest (print "@" .digest)) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - run
            - --config=/etc/berth/config.yaml
            - --http-address=:10351
            - --log-level={{ .Values.logLevel }}
            {{- range $name, $source := .Values.plugins }}
            {{- if $source }}
            - --plugin=/etc/berth/{{ $name }}.py
            {{- end }}
            {{- end }}
            {{- with .Values.shadow }}
            - {{ print "--shadow=" . | quote }}
            {{- end }}
          ports:
            - name: http
              containerPort: 10351
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/berth
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: {{ include "berth.name" . }}
