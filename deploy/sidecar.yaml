# slicestat as a sidecar: one row for each process of this pod. Other pods are not measured.
# Push the image to your registry, and set its name and your application's image below.
apiVersion: v1
kind: Pod
metadata:
  name: app-with-slicestat
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "19464"}
spec:
  # slicestat measures its own pid namespace, so it must share that with the application.
  shareProcessNamespace: true
  containers:
    - name: app
      image: localhost/app:latest
    - name: slicestat
      image: localhost/slicestat:0.1.0
      args: [serve, --listen=0.0.0.0:19464, --by=process]
      securityContext:
        # Kubernetes gives added capabilities only to root.
        runAsUser: 0
        capabilities:
          drop: [ALL]
          add: [BPF, PERFMON]
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        # Some runtimes refuse bpf() by default without SYS_ADMIN. Use RuntimeDefault where yours allows it.
        seccompProfile: {type: Unconfined}
      ports:
        - {name: metrics, containerPort: 19464}
      readinessProbe:
        httpGet: {path: /readyz, port: metrics}
      livenessProbe:
        httpGet: {path: /healthz, port: metrics}
        initialDelaySeconds: 10
        timeoutSeconds: 5
      resources:
        requests: {cpu: 10m, memory: 64Mi}
        limits: {memory: 256Mi}
