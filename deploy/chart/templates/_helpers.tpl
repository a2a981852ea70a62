{{/* The name of the release's objects, of its Lease, and of its Prometheus job. */}}
{{- define "berth.name" -}}
{{- $name := ternary .Release.Name (print "berth-" .Release.Name) (contains "berth" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "berth.clusterMetadata" -}}
name: {{ include "berth.name" . }}
labels:
  {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{/* It ends with the labels, so that a template can add to them. */}}
{{- define "berth.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "berth.clusterMetadata" . }}
{{- end }}

{{- define "berth.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "berth.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* The user's configuration, completed with the one Lease that the Role allows. */}}
{{- define "berth.config" -}}
{{- $config := .Values.config | default dict -}}
{{- if kindIs "string" $config -}}
  {{- $config = fromYaml $config -}}
  {{- with $config.Error }}{{ fail (print "config: not a YAML mapping: " .) }}{{ end -}}
{{- end -}}
{{- $config = deepCopy $config -}}
{{- $election := $config.leaderElection | default dict -}}
{{- if eq (toString $election.leaderElect) "false" -}}
  {{- fail "config.leaderElection.leaderElect: without a Lease, replicas would book the same room; remove the field" -}}
{{- end -}}
{{- range $field, $ours := dict "resourceName" (include "berth.name" .) "resourceNamespace" .Release.Namespace -}}
  {{- if ne (get $election $field | default $ours | toString) $ours -}}
    {{- fail (printf "config.leaderElection.%s: the chart sets this to %s; remove the field" $field $ours) -}}
  {{- end -}}
  {{- $_ := set $election $field $ours -}}
{{- end -}}
{{- if ($config.clientConnection | default dict).kubeconfig -}}
  {{- fail "config.clientConnection.kubeconfig: the pods use their service account; remove the field" -}}
{{- end -}}
{{- $_ := set $config "leaderElection" $election -}}
{{- $_ := set $config "profiles" ($config.profiles | default (list (dict "schedulerName" "berth"))) -}}
{{- merge $config (dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration") | toYaml -}}
{{- end }}

{{/* A JSON list. */}}
{{- define "berth.schedulerNames" -}}
{{- $names := list -}}
{{- range (include "berth.config" . | fromYaml).profiles -}}
  {{- $names = append $names (.schedulerName | default "berth" | toString) -}}
{{- end -}}
{{- uniq $names | toJson -}}
{{- end }}

{{/* The ConfigMap's data. */}}
{{- define "berth.files" -}}
{{- $files := dict "config.yaml" (print (include "berth.config" .) "\n") -}}
{{- range $name, $source := .Values.plugins -}}
  {{- if $source }}{{ $_ := set $files (print $name ".py") $source }}{{ end -}}
{{- end -}}
{{- toYaml $files -}}
{{- end }}
