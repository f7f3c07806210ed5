# A whole service on one machine. It starts only once deploy/.env holds its secrets: see docs/deploy.md.
name: fairfront

x-fairfront: &fairfront
  image: fairfront:${TORCH_BUILD:-cpu}
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: fairfront
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?see docs/deploy.md}

x-s3-client: &s3-client
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_REGION: us-east-1

x-ray-node: &ray-node
  <<: *s3-client
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?see docs/deploy.md}

x-patience: &patience
  interval: 10s
  timeout: 5s
  start_period: 2m

services:
  head:
    <<: *fairfront
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        TORCH_BUILD: ${TORCH_BUILD:-cpu}
    command: ray start --head --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0 --block
    environment:
      <<: *ray-node
      FAIRFRONT_DATABASE: postgresql://fairfront@postgres/fairfront
      PGPASSWORD: ${POSTGRES_PASSWORD:?see docs/deploy.md}
      FAIRFRONT_STORAGE: s3://fairfront/studies
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MLFLOW_TRACKING_USERNAME: admin
      MLFLOW_TRACKING_PASSWORD: ${MLFLOW_PASSWORD:?see docs/deploy.md}
    ports: ["127.0.0.1:8265:8265"]
    volumes: ["head:/home/fairfront"]
    shm_size: 10gb
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8265/api/gcs_healthz')"]
    depends_on:
      postgres: {condition: service_healthy}
      mlflow: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  worker:
    <<: *fairfront
    command: ray start --address=head:6379 --num-cpus=${WORKER_CPUS:-2} --block
    environment: *ray-node
    shm_size: 10gb
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      head: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: fairfront
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deploy.md}
    configs:
      - source: mlflow-database
        target: /docker-entrypoint-initdb.d/mlflow.sql
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *patience
      # Over TCP, since the server that runs the first start's scripts listens on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=fairfront]

  mlflow:
    <<: *fairfront
    command: >-
      mlflow server --app-name=basic-auth --host=0.0.0.0 --port=5000 --workers=2
      --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
      --backend-store-uri=postgresql+psycopg://fairfront@postgres/mlflow
      --artifacts-destination=/home/fairfront/artifacts
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?see docs/deploy.md}
      MLFLOW_AUTH_ADMIN_USERNAME: admin
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_PASSWORD:?see docs/deploy.md}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?see docs/deploy.md}
      MLFLOW_AUTH_CONFIG_PATH: /etc/mlflow-auth.ini
    configs:
      - source: mlflow-auth
        target: /etc/mlflow-auth.ini
    ports: ["127.0.0.1:5000:5000"]
    # Holds the artifacts, and the logins in basic_auth.db.
    volumes: ["mlflow:/home/fairfront"]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:5000/health')"]
    depends_on:
      postgres: {condition: service_healthy}

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only S3's HTTP port has a login, so all stay on the container's loopback, and `s3-door` passes that one on.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -volume.max=0 -master.volumeSizeLimitMB=1024 -master.volumePreallocate=false
      -s3 -s3.ip.bind=127.0.0.1 -s3.port=8334 -s3.port.iceberg=0
    # Without these keys SeaweedFS lets anyone in.
    environment: *s3-keys
    volumes: ["s3:/data"]
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8334/healthz"]

  s3-door:
    image: haproxy:3.2-alpine
    restart: unless-stopped
    cap_drop: [ALL]
    network_mode: service:s3
    configs:
      - source: s3-door
        target: /usr/local/etc/haproxy/haproxy.cfg
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
    depends_on:
      s3: {condition: service_healthy, restart: true}

  bucket:
    <<: *fairfront
    restart: "no"
    command:
      - python
      - -c
      - |
        import os, pyarrow.fs
        s3 = pyarrow.fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], allow_bucket_creation=True)
        s3.create_dir("fairfront")
    environment: *s3-client
    depends_on:
      s3-door: {condition: service_healthy}

configs:
  # Optuna and MLflow each want a table named alembic_version, so they cannot share a database.
  mlflow-database:
    content: CREATE DATABASE mlflow;
  # Without the cache, MLflow hashes the password for every request. A changed one works for a minute more.
  mlflow-auth:
    content: |
      [mlflow]
      default_permission = READ
      database_uri = sqlite:///basic_auth.db
      auth_cache_ttl_seconds = 60
  s3-door:
    content: |
      listen s3
        bind :8333
        timeout connect 5s
        timeout client 10m
        timeout server 10m
        server seaweedfs 127.0.0.1:8334

volumes:
  head:
  mlflow:
  postgres:
  s3:
