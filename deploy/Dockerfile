# The one image behind every rollbench service in docker-compose.yml.
# BASE may be any Debian or Ubuntu image whose python3 is 3.11 or later and has venv.
ARG BASE=python:3.11.13-slim-bookworm
FROM ${BASE} AS torch
USER 0

# Turn off Ray's usage reports, and its task events and metrics, which cost CPU time on every call.
ENV PATH=/opt/rollbench/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 \
    HOME=/home/rollbench \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    RAY_task_events_report_interval_ms=0 \
    RAY_enable_metrics_collection=0 \
    RAY_max_direct_call_object_size=1048576

# On a GPU, torch would compile some of its operators with Triton, which needs a C compiler.
ENV TORCH_DISABLE_NATIVE_JIT=1

# A new volume takes the owner of the folder that it is mounted on.
# Without the file in HOME, a Ray head asks three clouds' metadata addresses where it is.
RUN useradd --create-home --uid 10001 rollbench \
    && install -d -o rollbench -m 700 /data /tokens \
    && echo '{}' >/home/rollbench/ray_bootstrap_config.yaml \
    && python3 -m venv --system-site-packages /opt/rollbench
WORKDIR /data
CMD ["rollbench", "--help"]

# TORCH_INDEX is a pip index with another build of torch, such as the one without CUDA.
ARG TORCH_INDEX=""
COPY constraints.txt /opt/source/
RUN [ -z "${TORCH_INDEX}" ] \
    || pip install --constraint /opt/source/constraints.txt --no-deps --index-url "${TORCH_INDEX}" torch

# Install the dependencies before the code, so that editing the code does not download them again.
# PACKAGES is what the user's environments need, such as "gymnasium[mujoco]".
FROM torch
ARG PACKAGES=""
COPY pyproject.toml /opt/source/
RUN cd /opt/source \
    && python3 -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" >requirements.txt \
    && pip install --constraint constraints.txt --requirement requirements.txt ${PACKAGES}

# COPY keeps the checkout's file modes, so under umask 077 the image's user could not read the code.
# Installing the package makes it readable.
COPY . /opt/source/
RUN pip install --no-deps /opt/source && install -m 755 /opt/source/deploy/image/* /opt/rollbench/bin/
USER 10001
