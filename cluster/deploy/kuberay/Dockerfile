# From the top of the repository: docker build -f cluster/deploy/kuberay/Dockerfile -t replen:0.1.0 .
FROM python:3.12-slim
# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md LICENSE /source/
COPY cluster /source/cluster
COPY replen_actors /source/replen_actors
COPY serve /source/serve
RUN pip install --no-cache-dir "/source[postgresql]" && useradd --create-home --uid 1000 replen
USER 1000
WORKDIR /home/replen
