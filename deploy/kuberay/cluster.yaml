# A standing cluster for `fairfront submit`, with 0 to 8 GPU workers. Needs KubeRay 1.6 or later, your own
# image, and the Secrets fairfront-head and fairfront-s3: see docs/deploy.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: fairfront
spec:
  rayVersion: "2.61.0"
  # KubeRay draws a token and keeps it in a Secret named after the cluster.
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 300
    securityContext: &unprivileged
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0"
    template:
      spec:
        containers:
          - name: head
            image: &image registry.example.com/fairfront:cu130
            securityContext: *unprivileged
            envFrom:
              - secretRef: {name: fairfront-head}
              - secretRef: {name: fairfront-s3}
            resources:
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: *image
              securityContext: *unprivileged
              envFrom:
                - secretRef: {name: fairfront-s3}
              resources:
                limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
