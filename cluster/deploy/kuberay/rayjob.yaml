# One run on the cluster of raycluster.yaml. `kubectl create -f` gives each run a new name.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  generateName: replen-nightly-
spec:
  entrypoint: replen run --dir /etc/replen
  clusterSelector:
    ray.io/cluster: replen
