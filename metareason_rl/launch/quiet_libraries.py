"""The environment variables that keep libraries from flooding the terminal, or reporting to their makers."""

import os

_QUIET = {
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "VLLM_LOGGING_LEVEL": "ERROR",
    "PYTHONWARNINGS": "ignore",
    "RAY_TRAIN_ENABLE_PRINT_PATCH": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "GOMP_SPINCOUNT": "1000",  # by default, torch's idle threads spin on cores that the job's other processes need
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
}


def quieten() -> dict[str, str]:
    """Sets those that the user has not, and returns them all. Most are read when their library is imported."""
    return {name: os.environ.setdefault(name, value) for name, value in _QUIET.items()}
