# A Ray cluster on machines that you already have. See docs/cluster.md.
#
#   uv build --wheel && ray up cluster.yaml
#
# Put in your own addresses and SSH user. Each machine needs the same version of Python, with venv.
cluster_name: replen

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: replen

# Both are the number of worker_ips.
min_workers: 2
max_workers: 2

file_mounts:
  ~/replen-dist: ./dist
  # Every node needs Ray's token. `ray get-auth-token --generate` makes one.
  ~/.ray/auth_token: ~/.ray/auth_token

setup_commands:
  - python3 -m venv ~/replen-venv
  - ~/replen-venv/bin/pip install "$(ls -t ~/replen-dist/replen-*.whl | head -1)[postgresql]"
  # `ray down` calls a bare `ray`, in a shell that has read ~/.bashrc.
  - grep -qs replen-venv/bin ~/.bashrc || echo 'export PATH=~/replen-venv/bin:$PATH' >> ~/.bashrc

# Rows never pass through Ray's object store, so it is kept small.
head_start_ray_commands:
  - . ~/replen-venv/bin/activate && ray stop
  - >-
    . ~/replen-venv/bin/activate && RAY_AUTH_MODE=token ray start --head --port=6379 --disable-usage-stats
    --labels=role=head --object-store-memory=200000000 --metrics-export-port=8080
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - . ~/replen-venv/bin/activate && ray stop
  - >-
    . ~/replen-venv/bin/activate && RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
    --labels=role=worker --object-store-memory=200000000 --metrics-export-port=8080
