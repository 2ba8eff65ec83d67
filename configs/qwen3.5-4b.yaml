# Qwen3.5-4B, all language weights, not thinking. Four GPUs of 80 GB: two learner ranks and two engines.
# For a judge, set judge.url.
extends: qwen-full
model: {name: Qwen/Qwen3.5-4B, thinking: false}
rollout: {workers: 2}
train: {workers: 2}
sft: {workers: 4}
