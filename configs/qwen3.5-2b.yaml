# Qwen3.5-2B with LoRA, not thinking. Two GPUs of 24 GB: a learner and an engine.
# For a judge, set judge.url.
extends: qwen-lora
model: {name: Qwen/Qwen3.5-2B, thinking: false}
