{{- define "nodegate.fullname" -}}
{{- ternary .Release.Name (printf "%s-nodegate" .Release.Name) (contains "nodegate" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "nodegate.selector" -}}
app.kubernetes.io/name: nodegate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The name, namespace and labels of most objects. Further labels may follow it. */}}
{{- define "nodegate.metadata" -}}
name: {{ include "nodegate.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "nodegate.selector" . | nindent 2 }}
{{- end -}}

{{- define "nodegate.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "nodegate.fullname" .) -}}
{{- end -}}

{{- define "nodegate.image" -}}
{{- if .Values.image.digest -}}
{{ .Values.image.repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}
