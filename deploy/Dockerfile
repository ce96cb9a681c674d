# The one image behind every rollbench service in docker-compose.yml.
# BASE may be any Debian or Ubuntu image whose python3 is 3.11 or later and has venv.
ARG BASE=python:3.11.13-slim-bookworm
FROM ${BASE}
USER 0

ENV PATH=/opt/rollbench/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
WORKDIR /opt/source

# Dependencies first, so that editing the code does not download torch again.
# PACKAGES is what the user's environments need, such as "gymnasium[mujoco]".
ARG PACKAGES=""
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv --system-site-packages /opt/rollbench \
    && python3 -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" >requirements.txt \
    && pip install --constraint constraints.txt --requirement requirements.txt ${PACKAGES}
COPY . ./
RUN pip install --no-deps .

# A new volume takes the owner of the folder that it is mounted on.
# Without the file in HOME, a Ray head asks three clouds' metadata addresses where it is.
RUN useradd --create-home --uid 10001 rollbench \
    && install -d -o rollbench -m 700 /data /tokens \
    && echo '{}' >/home/rollbench/ray_bootstrap_config.yaml
COPY deploy/image/ /opt/rollbench/bin/

# No usage reports; and no task events or metrics, which cost CPU time on every call.
ENV HOME=/home/rollbench \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    RAY_task_events_report_interval_ms=0 \
    RAY_enable_metrics_collection=0 \
    RAY_max_direct_call_object_size=1048576
USER 10001
WORKDIR /data
CMD ["rollbench", "--help"]
