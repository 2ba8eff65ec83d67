preset: null
output_dir: /ROOT/eval
seed: 0
environment: geometry
warmup: null
rewards:
- name: metareason
  weight: 1.0
  timeout: 60.0
model:
  name: m
  url: http://ENDPOINT
  key_variable: OPENAI_API_KEY
  dtype: float32
  lora: null
  freeze:
  - vision
  - connector
data:
  train: null
  eval: /ROOT/pictures.jsonl
  columns: {}
  generator: textbook
  generated: 10000
geometry:
  tools:
  - draw_segment
  - draw_intersection_point
  - draw_perpendicular_to_linear
  render:
    size: 512
    square: false
    dots: true
    line_width: 1.8
    auxiliary_width: 2.2
    font_size: null
    antialias: true
  system_prompt: null
  show_original: true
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
  warmup_steps: 0
  decay: 0.0
  max_grad_norm: 1.0
  workers: 1
  gpus: 1.0
  micro_batch_tokens: 8192
  gradient_checkpointing: false
  save_every: 50
  keep_checkpoints: 2
  batch_size: 128
  scale_advantages: false
  kl: 0.0
  max_logprob_gap: null
sft:
  max_steps: 500
  learning_rate: 1.0e-05
  warmup_steps: 0
  decay: 0.0
  max_grad_norm: 1.0
  workers: 1
  gpus: 1.0
  micro_batch_tokens: 8192
  gradient_checkpointing: false
  save_every: 50
  keep_checkpoints: 2
  data: []
  kinds: []
  role: reasoner
  stages: []
  batch_size: 64
eval:
  every: 50
  problems: 300
  samples: 1
  temperature: 1.0
tracking:
  uri: null
  experiment: metareason
  groups: 1
