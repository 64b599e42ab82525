apiVersion: v1
kind: Service
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "nodegate.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.listen.port }}
      targetPort: http
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "nodegate.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      # Keeps nodegate's `cluster` and `region` where the scrape adds labels of the same name.
      honorLabels: true
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- $release := printf "job=%q, namespace=%q" (include "nodegate.fullname" .) .Release.Namespace }}
  {{- .Files.Get "files/alerts.yaml" | replace "job=\"nodegate\"" $release | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nodegate.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodegate.selector" . | nindent 4 }}
    {{- with .Values.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  nodegate.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
