{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "mcp-gateway.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.serviceMonitor.labels (include "mcp-gateway.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "mcp-gateway.selector" . | nindent 6 }}
      app.kubernetes.io/component: ops
  endpoints:
    - port: ops
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings:
        - action: replace
          targetLabel: job
          replacement: {{ include "mcp-gateway.fullname" . }}
{{- end }}
