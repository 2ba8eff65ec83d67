# Qwen3-VL-2B with LoRA. One GPU of 24 GB.
# The learner and vLLM each keep to half of it. For a judge, set judge.url.
extends: qwen-lora
rollout:
  gpus: 0.5
  max_staleness: 0
  vllm: {max_num_seqs: 128}
train: {gpus: 0.5, micro_batch_tokens: 6144}
