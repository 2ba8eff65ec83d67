# All the language weights of a Qwen, on GPUs of 80 GB.
extends: qwen
data: {generated: 40000}
rollout: {max_tokens: 4096}
train: {batch_size: 128, learning_rate: 1.0e-6, micro_batch_tokens: 16384, save_every: 20}
sft: {max_steps: 1000, batch_size: 128, learning_rate: 1.0e-5, warmup_steps: 30, micro_batch_tokens: 16384, save_every: 200}
eval: {every: 20, generated: 500}
