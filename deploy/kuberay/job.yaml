# One study on a cluster of its own, which goes when the study ends. Needs what cluster.yaml needs, and a
# volume claim fairfront-data that holds study.yaml and its data: see docs/deploy.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: fairfront-study
spec:
  # The record is in PostgreSQL under the `name` in study.yaml, so this folder may go with the pod.
  entrypoint: fairfront run /data/study.yaml --out /home/fairfront/study --address auto
  # Each retry gets a new cluster, and resumes the study.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          automountServiceAccountToken: false
          containers:
            - name: head
              image: &image registry.example.com/fairfront:cu130
              securityContext: &unprivileged
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              envFrom:
                - secretRef: {name: fairfront-head}
                - secretRef: {name: fairfront-s3}
              volumeMounts:
                - {name: data, mountPath: /data, readOnly: true}
              resources:
                limits: {cpu: "2", memory: 8Gi}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: fairfront-data, readOnly: true}
    workerGroupSpecs:
      # KubeRay starts the entrypoint once all of these are ready.
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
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
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: submitter
          image: *image
          securityContext: *unprivileged
          resources:
            limits: {cpu: 500m, memory: 1Gi}
