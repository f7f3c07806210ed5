# One image for the Ray head, its workers and the MLflow server. From the root of the checkout:
#   docker build -f deploy/Dockerfile -t fairfront:cpu .
#   docker build -f deploy/Dockerfile -t fairfront:cu130 --build-arg TORCH_BUILD=cu130 .
FROM python:3.11-slim-bookworm

# LightGBM needs OpenMP, and Ray's cluster launcher reaches its workers with ssh and rsync.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 openssh-client rsync \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/fairfront

# A CUDA build of torch brings its own CUDA libraries, so only the driver comes from the host.
ARG TORCH_BUILD=cpu
COPY constraints.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt \
    --extra-index-url "https://download.pytorch.org/whl/${TORCH_BUILD}" torch \
    && python -c "import torch; assert torch.__version__.endswith('+${TORCH_BUILD}'), torch.__version__"

COPY LICENSE README.md pyproject.toml ./
COPY search_spaces search_spaces
COPY study study
COPY trainables trainables
# mlflow[auth] gives the MLflow server its login. Ray's autoscaler needs boto3 on AWS.
RUN pip install --no-cache-dir --constraint constraints.txt ".[postgres,text]" "mlflow[auth]" boto3

RUN useradd --create-home --uid 1000 --user-group --shell /bin/bash fairfront
USER 1000:1000
WORKDIR /home/fairfront

# Ray asks cloud metadata addresses who it is, unless this file is in the home folder.
RUN echo '{}' > ray_bootstrap_config.yaml && mkdir .ray

ENV HOME=/home/fairfront \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled: \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false \
    AWS_EC2_METADATA_DISABLED=true \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

CMD ["fairfront", "--help"]
