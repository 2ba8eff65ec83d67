# Qwen3-VL-4B, all language weights. Four GPUs of 80 GB: two learner ranks and two engines.
# For a judge, set judge.url.
model:
  name: Qwen/Qwen3-VL-4B-Instruct
data: {generator: composed, generated: 40000}
rewards:
  - {name: metareason, alpha: 0.15, beta: 0.05}
rollout:
  workers: 2
  group_size: 8
  max_staleness: 2
  max_tokens: 4096
train:
  workers: 2
  max_steps: 300
  batch_size: 128
  learning_rate: 1.0e-6
  kl: 0.01
  micro_batch_tokens: 16384
  gradient_checkpointing: true
  compile: true
  save_every: 20
sft:
  workers: 4
  max_steps: 1000
  batch_size: 128
  learning_rate: 1.0e-5
  warmup_steps: 30
  decay: 0.3
  micro_batch_tokens: 16384
  gradient_checkpointing: true
  compile: true
  save_every: 200
eval: {every: 20, generated: 500}
