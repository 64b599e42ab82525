{{- /* One for each team, so that a large file uses up no other's room. */}}
{{- range $team, $text := .Values.teamFiles }}
{{- if hasKey ($.Values.existingTeamConfigMaps | default dict) $team }}
{{- fail (printf "the team %s is in teamFiles and in existingTeamConfigMaps: give one or the other" $team) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nodegate.fullname" $ }}-team-{{ $team }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "nodegate.selector" $ | nindent 4 }}
data:
  {{- dict "connections.yaml" $text | toYaml | nindent 2 }}
{{- end }}
