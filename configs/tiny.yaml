# A Qwen3-VL of under a million parameters, built on the spot. CPU, no download. The quick start.
model: {name: tiny, dtype: float32, freeze: []}
warmup: generated
warmup_traces: 3000
data: {generator: tiny, generated: 2000}
geometry:
  system_prompt: ""
  print_size: 384 # the digitiser must be able to read its letters
  max_picture_size: 96
  render: {size: 96, square: true, line_width: 1, auxiliary_width: 3, antialias: false}
rewards:
  - {name: metareason, alpha: 0.15, beta: 0.05}
rollout:
  gpus: 0
  threads: 1 # a model this small spends more on a second thread than it gains
  sandbox_workers: 1
  group_size: 8
  max_prompt_tokens: 2048
  max_tokens: 128
  max_turns: 3
train: {gpus: 0, max_steps: 90, batch_size: 4, learning_rate: 1.0e-4, warmup_steps: 5, decay: 0.4, scale_advantages: true, save_every: 10}
# The shorter the warm-up, the more easily an update of GRPO spoils one tool's call.
sft: {gpus: 0, max_steps: 500, batch_size: 16, learning_rate: 2.0e-3, warmup_steps: 30, decay: 0.3, save_every: 250}
eval: {every: 45}
