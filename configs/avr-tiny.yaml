# Active visual reasoning with the tiny policy, on a simple slice of the benchmark. CPU, no download.
environment: avr
model: {name: tiny, dtype: float32, freeze: []}
warmup: generated
data: {generated: 400}
# The slice: one large object, at most one small one in plain view, and a question about a colour.
avr:
  questions: [query]
  attributes: [colour]
  covers: 1
  objects: 1
  picture_size: 96
  system_prompt: ""
  reasons: false
rewards:
  - {name: accuracy}
  - {name: useful_calls, weight: 0.2}
  - {name: failed_calls, each: 0.1}
rollout:
  gpus: 0
  threads: 1
  sandbox_workers: 1
  group_size: 8
  max_prompt_tokens: 1024
  max_tokens: 512
  max_turns: 6
train: {gpus: 0, max_steps: 60, batch_size: 4, learning_rate: 1.0e-4, warmup_steps: 5, decay: 0.4, save_every: 10}
sft: {gpus: 0, max_steps: 900, batch_size: 16, learning_rate: 1.0e-3, warmup_steps: 30, decay: 0.3, save_every: 450}
eval: {every: 60}
