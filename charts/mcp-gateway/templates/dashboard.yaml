{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "mcp-gateway.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.dashboard.labels (include "mcp-gateway.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  mcp-gateway.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
