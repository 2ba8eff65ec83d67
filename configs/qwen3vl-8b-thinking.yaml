# Qwen3-VL-8B-Thinking, with 16,384 tokens to think in. Eight GPUs of 80 GB: four learner ranks, three engines and the judge.
extends: qwen-full
model: {name: Qwen/Qwen3-VL-8B-Thinking}
judge: {model: Qwen/Qwen3-VL-8B-Instruct, gpus: 1}
rollout: {workers: 3, max_tokens: 16384}
train: {workers: 4, batch_size: 64, micro_batch_tokens: 20480}
sft: {workers: 8}
