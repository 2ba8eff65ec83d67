# What the Qwen presets share.
data: {generator: composed}
rewards:
  - {name: metareason, alpha: 0.15, beta: 0.05}
rollout: {group_size: 8, max_staleness: 2}
train: {max_steps: 300, kl: 0.01, gradient_checkpointing: true, compile: true}
sft: {decay: 0.3, gradient_checkpointing: true, compile: true}
