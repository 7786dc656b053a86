{{- $name := include "mcp-gateway.secretName" . }}
{{- /* A hook is outside the release, so no upgrade, rollback or uninstall touches the keys. */}}
{{- if not (or .Values.existingSecret (lookup "v1" "Secret" .Release.Namespace $name)) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  {{- include "mcp-gateway.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
data:
  secret_keys: {{ randAlphaNum 48 | b64enc }}
  admin_token: {{ randAlphaNum 48 | b64enc }}
{{- end }}
