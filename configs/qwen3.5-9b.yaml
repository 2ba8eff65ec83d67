# Qwen3.5-9B, all language weights, not thinking. Eight GPUs of 80 GB: four learner ranks, three engines and the judge.
extends: qwen-full
model: {name: Qwen/Qwen3.5-9B, thinking: false}
judge: {model: Qwen/Qwen3-VL-8B-Instruct, gpus: 1}
rollout: {workers: 3}
train: {workers: 4}
sft: {workers: 8}
