# Active visual reasoning with Qwen3-VL-2B and LoRA, on the full benchmark. One GPU of 24 GB.
environment: avr
model:
  name: Qwen/Qwen3-VL-2B-Instruct
  lora: {rank: 32, alpha: 64}
# The paper's SFT on all three kinds of trace, and then GRPO.
warmup: generated
rewards:
  - {name: accuracy}
  - {name: useful_calls, weight: 0.2}
  - {name: failed_calls, each: 0.1}
rollout:
  gpus: 0.5
  group_size: 8
  max_prompt_tokens: 1024
  max_tokens: 3072
  max_turns: 6
  vllm:
    max_num_seqs: 128
train:
  gpus: 0.5
  max_steps: 200
  batch_size: 32
  learning_rate: 1.0e-5
  micro_batch_tokens: 6144
  gradient_checkpointing: true
  save_every: 10
sft:
  max_steps: 600
  batch_size: 32
  learning_rate: 1.0e-4
  warmup_steps: 20
  decay: 0.3
  gradient_checkpointing: true
  save_every: 100
eval: {every: 25}
