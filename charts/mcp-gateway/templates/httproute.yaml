{{- if .Values.httpRoute.enabled }}
{{- if not .Values.httpRoute.parentRefs }}
{{- fail "httpRoute.parentRefs must name a Gateway" }}
{{- end }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ include "mcp-gateway.fullname" . }}
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
spec:
  parentRefs:
    {{- toYaml .Values.httpRoute.parentRefs | nindent 4 }}
  hostnames:
    {{- include "mcp-gateway.routeHosts" . | trim | nindent 4 }}
  rules:
    - backendRefs:
        - name: {{ include "mcp-gateway.fullname" . }}
          port: {{ .Values.service.port }}
      {{- /* Streams stay open for hours, and the gateway times calls itself. */}}
      timeouts:
        request: 0s
{{- end }}
