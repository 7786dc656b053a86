{{- if .Values.prometheusRule.enabled }}
{{- $name := include "mcp-gateway.fullname" . }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.prometheusRule.labels (include "mcp-gateway.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- $release := printf "job=%q, namespace=%q" $name .Release.Namespace }}
  {{- .Files.Get "monitoring/alerts.yaml" | replace `job="mcp-gateway"` $release | fromYaml | toYaml | nindent 2 }}
{{- end }}
