{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "mcp-gateway.fullname" . }}
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "mcp-gateway.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8080
      from:
        {{- /* Replicas pass requests to each other. */}}
        - podSelector:
            matchLabels:
              {{- include "mcp-gateway.selector" . | nindent 14 }}
        {{- with .Values.networkPolicy.from }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- /* A rule with an empty "from" would admit everyone. */}}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports:
        - port: 8081
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
