{{- if .Values.existingConfigMap }}
{{- if or .Values.config .Values.extraFiles }}
{{- fail "existingConfigMap takes the place of config and extraFiles: give one or the other" }}
{{- end }}
{{- else }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
data:
  {{- $config := required "no configuration: pass --set-file config=nodegate.yaml, or set existingConfigMap" .Values.config }}
  {{- merge (dict "nodegate.yaml" $config) .Values.extraFiles | toYaml | nindent 2 }}
{{- end }}
