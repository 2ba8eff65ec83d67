# vLLM's own CUDA image already holds the pinned torch and vLLM. The result serves as Ray head, worker and job client.
FROM vllm/vllm-openai:v0.32.0

WORKDIR /opt/metareason-rl
# Dependencies first, so that a change to the code does not install them again.
ARG EXTRAS="--extra gpu"
COPY pyproject.toml ./
# hadolint ignore=SC2086
RUN uv pip install --system --no-cache --compile-bytecode --requirements pyproject.toml $EXTRAS
# Jobs are submitted as `python`, which the base image may lack.
RUN { command -v python || ln -s "$(command -v python3)" /usr/local/bin/python; } \
    && useradd --create-home --uid 10001 metareason \
    && install -d -o metareason /data

COPY README.md LICENSE ./
COPY configs configs
COPY rollouts rollouts
COPY rewards rewards
COPY metareason_rl metareason_rl
RUN uv pip install --system --no-cache --compile-bytecode --no-deps .

USER 10001
WORKDIR /data
# Mount storage that every node shares here. It holds the runs, the MLflow store and downloaded models.
ENV HOME=/home/metareason METAREASON_HOME=/data HF_HOME=/data/huggingface
ENV RAY_USAGE_STATS_ENABLED=0 VLLM_NO_USAGE_STATS=1 MLFLOW_DISABLE_TELEMETRY=true HF_HUB_DISABLE_TELEMETRY=1
VOLUME /data
# Ray's own port, and its dashboard and job server.
EXPOSE 6379 8265
ENTRYPOINT []
CMD ["python", "-m", "metareason_rl.train"]
