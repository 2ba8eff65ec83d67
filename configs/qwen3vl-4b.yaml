# Qwen3-VL-4B, all language weights. Four GPUs of 80 GB: two learner ranks and two engines.
# For a judge, set judge.url.
extends: qwen-full
model: {name: Qwen/Qwen3-VL-4B-Instruct}
rollout: {workers: 2}
train: {workers: 2}
sft: {workers: 4}
