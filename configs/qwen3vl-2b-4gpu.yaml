# Qwen3-VL-2B with LoRA. Four GPUs of 24 GB: two learner ranks and two engines.
# For a judge, set judge.url.
extends: qwen-lora
data: {generated: 20000}
rollout: {workers: 2}
train: {workers: 2, batch_size: 64}
sft: {workers: 4}
