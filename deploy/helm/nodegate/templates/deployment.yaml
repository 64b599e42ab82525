{{- $teamConfigMaps := deepCopy (.Values.existingTeamConfigMaps | default dict) }}
{{- range $team, $_ := .Values.teamFiles }}
{{- $_ := set $teamConfigMaps $team (printf "%s-team-%s" (include "nodegate.fullname" $) $team) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # A pod with a bad configuration exits at once, and so never replaces one that works.
  minReadySeconds: 5
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "nodegate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nodegate.selector" . | nindent 8 }}
        app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "nodegate.serviceAccount" . }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: nodegate
          image: {{ include "nodegate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --config=/etc/nodegate
            - --log-format={{ .Values.logFormat }}
            - --leader-elect
            - --lease-name={{ include "nodegate.fullname" . }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- with .Values.eventsQueue }}
            - --events-queue={{ . }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODEGATE_LISTEN
              value: "{{ .Values.listen.host }}:{{ .Values.listen.port }}"
            {{- with .Values.aws.region }}
            - name: AWS_REGION
              value: {{ . }}
            {{- end }}
            {{- if not .Values.aws.allowNodeRole }}
            - name: AWS_EC2_METADATA_DISABLED
              value: "true"
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.listen.port }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # The whole folder: a subPath mount never sees an edit.
            - name: config
              mountPath: /etc/nodegate
              readOnly: true
            {{- range $team, $_ := $teamConfigMaps }}
            - name: team-{{ $team }}
              mountPath: /etc/nodegate/teams/{{ $team }}
              readOnly: true
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ .Values.existingConfigMap | default (include "nodegate.fullname" .) }}
        {{- range $team, $configMap := $teamConfigMaps }}
        - name: team-{{ $team }}
          configMap:
            name: {{ quote $configMap }}
            # A missing one is that team's error, and must not keep the pod from starting.
            optional: true
        {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "nodegate.selector" $ | nindent 14 }}
        {{- end }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "nodegate.selector" . | nindent 6 }}
{{- end }}
