# SmolVLM-256M with LoRA. CPU. It shows the machinery on real data, and is too weak to learn geometry.
model:
  name: HuggingFaceTB/SmolVLM-256M-Instruct
  dtype: float32
  lora: {rank: 8, alpha: 16}
# SmolVLM has never seen a tool call.
warmup: drills
data: {generated: 2000}
geometry:
  # On a CPU, the schemas of the tools that the drills do not teach would cost seconds.
  tools: [draw_segment]
rewards:
  - {name: metareason, alpha: 0.15, beta: 0.05}
rollout: {gpus: 0, group_size: 4, max_prompt_tokens: 2048, max_tokens: 256, max_turns: 3, sandbox_workers: 1}
train: {gpus: 0, max_steps: 3, batch_size: 2, learning_rate: 1.0e-5, micro_batch_tokens: 2048, save_every: 5}
sft: {gpus: 0, max_steps: 16, batch_size: 2, learning_rate: 2.0e-3, warmup_steps: 2, decay: 0.3, micro_batch_tokens: 2048}
eval: {every: 20, problems: 4} # on a CPU, a whole file would take hours
