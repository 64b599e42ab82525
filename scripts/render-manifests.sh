#!/usr/bin/env bash
# Prints the plain manifests. After a change to the chart, with helm on the PATH:
#   scripts/render-manifests.sh >deploy/kubernetes/manifests.yaml
set -euo pipefail
cd "$(dirname "$0")/.."

echo "# Generated from the Helm chart by scripts/render-manifests.sh. Patch it in kustomization.yaml."
# Helm's releases differ in the blank lines that they leave.
helm template nodegate deploy/helm/nodegate --namespace nodegate --set existingConfigMap=nodegate |
    grep -v -e '^# Source: ' -e '^$'
