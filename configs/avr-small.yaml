# Active visual reasoning on the full benchmark, with a policy that two CPU cores can train. No download.
# Run `metareason sft`, and then `metareason train` with model.name set to its `final/`.
environment: avr
model: {name: physvlm-small, dtype: float32, freeze: []}
data: {generated: 7000, curriculum: true}
avr: {picture_size: 160, system_prompt: "", reasons: tally}
rewards:
  - {name: accuracy}
rollout:
  engine: transformers
  workers: 2
  gpus: 0
  threads: 1
  sandbox_workers: 1
  group_size: 8
  max_staleness: 1
  temperature: 1.3 # rare slips then happen often enough to be trained away. Evaluation is at 1
  max_prompt_tokens: 256
  max_tokens: 320
  max_turns: 6
train: {gpus: 0, max_steps: 750, batch_size: 10, learning_rate: 1.5e-4, warmup_steps: 10, decay: 0.5, scale_advantages: true}
sft:
  gpus: 0
  workers: 2
  batch_size: 32
  learning_rate: 2.0e-3
  warmup_steps: 30
  decay: 0.3
  save_every: 500
  stages:
    - {kinds: [caption, decision], max_steps: 700} # mostly captions, from which it learns to count
    - {kinds: decision, max_steps: 1000}
eval: {every: 250}
