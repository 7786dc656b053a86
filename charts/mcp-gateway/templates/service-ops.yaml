{{- /* Apart from the other, so that a load balancer never publishes the metrics. */ -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "mcp-gateway.fullname" . }}-ops
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
    app.kubernetes.io/component: ops
spec:
  clusterIP: None
  selector:
    {{- include "mcp-gateway.selector" . | nindent 4 }}
  ports:
    - {name: ops, port: 8081, targetPort: ops}
