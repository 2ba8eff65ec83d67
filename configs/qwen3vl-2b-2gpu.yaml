# Qwen3-VL-2B with LoRA. Two GPUs of 24 GB: a learner and an engine, which work at the same time.
# For a judge, set judge.url.
model:
  name: Qwen/Qwen3-VL-2B-Instruct
  lora: {rank: 32, alpha: 64}
data: {generator: composed}
rewards:
  - {name: metareason, alpha: 0.15, beta: 0.05}
rollout:
  max_staleness: 2
  group_size: 8
  max_prompt_tokens: 3072
  max_tokens: 3072
train:
  max_steps: 300
  batch_size: 32
  learning_rate: 1.0e-5
  kl: 0.01
  micro_batch_tokens: 12288
  gradient_checkpointing: true
  compile: true
  save_every: 10
sft:
  max_steps: 600
  batch_size: 32
  learning_rate: 1.0e-4
  warmup_steps: 20
  decay: 0.3
  gradient_checkpointing: true
  compile: true
  save_every: 100
eval: {every: 25}
