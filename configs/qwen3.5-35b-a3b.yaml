# Qwen3.5-35B-A3B, a mixture of experts, not thinking. Sixteen GPUs of 80 GB: twelve learner ranks and two engines of two.
# For a judge, set judge.url.
extends: qwen-full
model: {name: Qwen/Qwen3.5-35B-A3B, thinking: false}
rollout: {workers: 2, gpus: 2}
train: {workers: 12, compile: false}
sft: {workers: 16, compile: false}
