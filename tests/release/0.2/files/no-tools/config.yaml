preset: null
output_dir: /ROOT/no-tools
seed: 0
environment: geometry
options: {}
warmup: null
rewards:
- name: metareason
  weight: 1.0
  timeout: 60.0
model:
  name: m
  url: http://ENDPOINT
  key_variable: null
  dtype: float32
  lora: null
  freeze:
  - vision
  - connector
data:
  train: null
  eval: /ROOT/test.jsonl
  curriculum: false
  hold_out: 0.1
  train_on_eval: false
  columns: {}
  encoding: null
  generator: textbook
  levels: []
  tools: []
  generated: 10000
geometry:
  tools: []
  render:
    size: 96
    square: false
    dots: true
    line_width: 1.8
    auxiliary_width: 2.2
    font_size: null
    antialias: true
  system_prompt: null
  digitise: true
  show_original: null
  max_calls_per_turn: 4
  max_calls: 8
  max_picture_size: 768
avr:
  questions:
  - query
  - exist
  - counting
  - compare
  - math_counting
  - math_compare
  attributes:
  - colour
  - shape
  scenes:
  - occlusion
  - stacking
  - both
  covers: 5
  objects: 4
  picture_size: 448
  system_prompt: null
  reasons: true
  encoder: google/siglip-so400m-patch14-384
  decoder: Qwen/Qwen2.5-3B-Instruct
judge: null
converter: null
figure_judge: null
teacher: null
rollout:
  engine: auto
  gpus: 0.0
  max_prompt_tokens: 4096
  vllm: {}
  workers: 1
  group_size: 8
  max_staleness: 0
  max_resampled: 0
  temperature: 1.0
  max_tokens: 4096
  max_turns: 6
  threads: null
  sandbox_workers: 4
  patience: 300.0
train:
  max_steps: 500
  learning_rate: 1.0e-06
  betas:
  - 0.9
  - 0.98
  weight_decay: 0.0
  warmup_steps: 0
  decay: 0.0
  schedule: linear
  max_grad_norm: 1.0
  workers: 1
  gpus: 1.0
  micro_batch_tokens: 8192
  gradient_checkpointing: false
  compile: false
  save_every: 50
  keep_checkpoints: 2
  epochs: null
  batch_size: 128
  loss: dapo
  minibatches: 1
  clip: null
  correction: token
  correction_cap: 2.0
  entropy: 0.0
  scale_advantages: false
  kl: 0.0
  transfer: files
  max_logprob_gap: null
sft:
  max_steps: 500
  learning_rate: 1.0e-05
  betas:
  - 0.9
  - 0.98
  weight_decay: 0.0
  warmup_steps: 0
  decay: 0.0
  schedule: linear
  max_grad_norm: 1.0
  workers: 1
  gpus: 1.0
  micro_batch_tokens: 8192
  gradient_checkpointing: false
  compile: false
  save_every: 50
  keep_checkpoints: 2
  data: []
  kinds: []
  role: reasoner
  stages: []
  batch_size: 64
eval:
  every: 50
  problems: null
  generated: 300
  samples: 1
  temperature: 1.0
  top_p: 0.8
  top_k: null
  repetition_penalty: null
  presence_penalty: null
  frequency_penalty: null
  without_tools: false
tracking:
  uri: null
  experiment: metareason
  groups: 1
