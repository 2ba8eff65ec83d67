# Qwen3-VL-2B with LoRA. Two GPUs of 24 GB: a learner and an engine, which work at the same time.
# For a judge, set judge.url.
extends: qwen-lora
