# Qwen3-VL-8B, all language weights. Eight GPUs of 80 GB: four learner ranks, three engines and the judge.
model:
  name: Qwen/Qwen3-VL-8B-Instruct
data: {generator: composed, generated: 40000}
rewards:
  - {name: metareason, alpha: 0.15, beta: 0.05}
judge:
  model: Qwen/Qwen3-VL-8B-Instruct
  gpus: 1
rollout:
  workers: 3
  group_size: 8
  max_staleness: 2
  max_tokens: 4096
train:
  workers: 4
  max_steps: 300
  batch_size: 128
  learning_rate: 1.0e-6
  kl: 0.01
  micro_batch_tokens: 16384
  gradient_checkpointing: true
  compile: true
  save_every: 20
sft:
  workers: 8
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
