{{/* Short enough to take a suffix and still be a Service's name. */}}
{{- define "mcp-gateway.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 59 | trimSuffix "-" -}}
{{- end }}

{{- define "mcp-gateway.secretName" -}}
{{- .Values.existingSecret | default (printf "%s-keys" (include "mcp-gateway.fullname" .)) -}}
{{- end }}

{{- define "mcp-gateway.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "mcp-gateway.labels" -}}
{{ include "mcp-gateway.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* It ends inside labels, so that a template can add more. */}}
{{- define "mcp-gateway.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "mcp-gateway.labels" . | nindent 2 }}
{{- end }}
