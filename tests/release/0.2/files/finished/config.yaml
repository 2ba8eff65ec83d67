preset: tiny
output_dir: /ROOT/finished
seed: 0
environment: geometry
options: {}
warmup: null
rewards:
- name: metareason
  weight: 1.0
  timeout: 60.0
  alpha: 0.15
  beta: 0.05
model:
  name: /ROOT/model
  url: null
  key_variable: null
  dtype: float32
  lora: null
  freeze:
  - vision
  - connector
data:
  train: /ROOT/problems.jsonl
  eval: null
  curriculum: false
  hold_out: 0.5
  train_on_eval: false
  columns: {}
  encoding: null
  generator: tiny
  levels: []
  tools: []
  generated: 2000
geometry:
  tools:
  - draw_segment
  - draw_intersection_point
  - draw_perpendicular_to_linear
  render:
    size: 96
    square: true
    dots: true
    line_width: 1.0
    auxiliary_width: 3.0
    font_size: null
    antialias: false
  system_prompt: ''
  digitise: true
  show_original: null
  max_calls_per_turn: 4
  max_calls: 8
  max_picture_size: 96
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
  max_prompt_tokens: 2048
  vllm: {}
  workers: 1
  group_size: 2
  max_staleness: 0
  max_resampled: 0
  temperature: 1.0
  max_tokens: 8
  max_turns: 3
  threads: 1
  sandbox_workers: 1
  patience: 300.0
train:
  max_steps: 1
  learning_rate: 0.0001
  betas:
  - 0.9
  - 0.98
  weight_decay: 0.0
  warmup_steps: 5
  decay: 0.4
  schedule: linear
  max_grad_norm: 1.0
  workers: 1
  gpus: 0.0
  micro_batch_tokens: 8192
  gradient_checkpointing: false
  compile: false
  save_every: 10
  keep_checkpoints: 2
  epochs: null
  batch_size: 1
  loss: dapo
  minibatches: 1
  clip: null
  correction: token
  correction_cap: 2.0
  entropy: 0.0
  scale_advantages: true
  kl: 0.0
  transfer: files
  max_logprob_gap: null
sft:
  max_steps: 700
  learning_rate: 0.001
  betas:
  - 0.9
  - 0.98
  weight_decay: 0.0
  warmup_steps: 30
  decay: 0.3
  schedule: linear
  max_grad_norm: 1.0
  workers: 1
  gpus: 0.0
  micro_batch_tokens: 8192
  gradient_checkpointing: false
  compile: false
  save_every: 350
  keep_checkpoints: 2
  data: []
  kinds: []
  role: reasoner
  stages: []
  batch_size: 16
eval:
  every: 30
  problems: null
  generated: 300
  samples: 1
  temperature: 1.0
  top_p: null
  top_k: null
  repetition_penalty: null
  presence_penalty: null
  frequency_penalty: null
  without_tools: false
tracking:
  uri: null
  experiment: metareason
  groups: 1
