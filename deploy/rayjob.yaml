# Runs the 4B recipe under KubeRay. Its job and its GPUs are checked against the preset, and it has never run on Kubernetes.
#
# Build the Dockerfile's image and name it below. Make a volume claim `metareason` that every node can write, and a token:
#   kubectl create secret generic metareason --from-literal=token="$(openssl rand -hex 16)"
#   kubectl apply -f deploy/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: metareason
spec:
  entrypoint: python -m metareason_rl.train --config qwen3vl-4b output_dir=qwen3vl-4b
  backoffLimit: 2 # Each try resumes the run.
  shutdownAfterJobFinishes: true
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: &image metareason-rl
          env: &env
            - {name: RAY_AUTH_MODE, value: token}
            - name: RAY_AUTH_TOKEN
              valueFrom: {secretKeyRef: {name: metareason, key: token}}
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token, secretName: metareason}
    headGroupSpec:
      rayStartParams: {dashboard-host: 0.0.0.0}
      template:
        spec:
          securityContext: {fsGroup: 10001}
          containers:
            - name: ray
              image: *image
              env: *env
              resources:
                limits: {nvidia.com/gpu: 4, cpu: 32, memory: 192Gi}
              volumeMounts:
                - {name: home, mountPath: /data}
          volumes:
            - name: home
              persistentVolumeClaim: {claimName: metareason}
