# A resident cluster, for KubeRay 1.5.1 or later.
# Build the image with the Dockerfile here, and make the secret as docs/cluster.md shows.
apiVersion: v1
kind: ConfigMap
metadata:
  name: replen
data:
  # Pods keep nothing, so the data is on S3 and the state on PostgreSQL.
  replen.toml: |
    input = "s3://my-bucket/input"
    store = "s3://my-bucket/store"
    database = "${REPLEN_DATABASE_URL}"

    [jobs.nightly]
    node_labels = { role = "worker" } # keeps tiers off the head
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: replen
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token
  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # the head runs masters, which take none
      object-store-memory: "200000000" # rows never pass through it
      disable-usage-stats: "true"
    template:
      spec:
        containers:
          - name: ray-head
            image: replen:0.1.0
            envFrom:
              - secretRef: { name: replen }
            ports:
              - { name: gcs-server, containerPort: 6379 }
              - { name: dashboard, containerPort: 8265 }
              - { name: metrics, containerPort: 8080 }
            resources:
              requests: { cpu: "1", memory: 4Gi }
              limits: { cpu: "2", memory: 4Gi }
            volumeMounts:
              - { name: folder, mountPath: /etc/replen }
        volumes:
          - name: folder
            configMap: { name: replen }
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      labels:
        role: worker
      rayStartParams:
        object-store-memory: "200000000"
      template:
        spec:
          containers:
            - name: ray-worker
              image: replen:0.1.0
              envFrom:
                - secretRef: { name: replen }
              resources:
                requests: { cpu: "4", memory: 8Gi }
                limits: { cpu: "4", memory: 8Gi }
              volumeMounts:
                - { name: folder, mountPath: /etc/replen }
          volumes:
            - name: folder
              configMap: { name: replen }
