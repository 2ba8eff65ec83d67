# A small Qwen with LoRA, on GPUs of 24 GB.
extends: qwen
model:
  name: Qwen/Qwen3-VL-2B-Instruct
  lora: {rank: 32, alpha: 64}
rollout: {max_prompt_tokens: 3072, max_tokens: 3072}
train: {batch_size: 32, learning_rate: 1.0e-5, micro_batch_tokens: 12288, save_every: 10}
sft: {max_steps: 600, batch_size: 32, learning_rate: 1.0e-4, warmup_steps: 20, save_every: 100}
eval: {every: 25}
