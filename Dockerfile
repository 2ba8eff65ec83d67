# vLLM's own CUDA image already holds the pinned torch and vLLM. The result serves as Ray head, worker and job client.
FROM vllm/vllm-openai:v0.32.0

WORKDIR /opt/metareason-rl
# Dependencies first, so that a change to the code does not install them again.
COPY pyproject.toml ./
RUN uv pip install --system --no-cache --compile-bytecode --requirements pyproject.toml --extra gpu
COPY README.md LICENSE ./
COPY configs configs
COPY rollouts rollouts
COPY rewards rewards
COPY metareason_rl metareason_rl
RUN uv pip install --system --no-cache --compile-bytecode --no-deps . \
    && useradd --create-home metareason \
    && install -d -o metareason /data

USER metareason
WORKDIR /data
# Mount storage that every node shares here. It holds the runs, the MLflow store and downloaded models.
ENV METAREASON_HOME=/data HF_HOME=/data/huggingface
VOLUME /data
ENTRYPOINT []
CMD ["python3", "-m", "metareason_rl.train"]
