apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "mcp-gateway.fullname" . }}
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "mcp-gateway.config" . | nindent 4 }}
