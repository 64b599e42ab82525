{{- /* Not in crds/, which Helm never upgrades. The brackets allow for --reuse-values without `crd`. */}}
{{- if (.Values.crd).install }}
{{- $definition := .Files.Get "files/connection-crd.yaml" | fromYaml }}
{{- /* Deleting the definition would delete every team's Connections. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{- $_ := set $definition.metadata "annotations" $keep }}
{{- toYaml $definition }}
---
{{ .Files.Get "files/connection-roles.yaml" }}
{{- end }}
