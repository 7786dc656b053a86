apiVersion: v1
kind: Service
metadata:
  name: {{ include "mcp-gateway.fullname" . }}
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "mcp-gateway.selector" . | nindent 4 }}
  ports:
    - name: {{ if .Values.config.tls }}https{{ else }}http{{ end }}
      port: {{ .Values.service.port }}
      targetPort: http
