
preset: tiny
model: {lora: {rank: 1}}
rewards: [metareason, noise.py:noise]
data:
  train:
    - {source: a.jsonl, weight: 2, choices: hide, where: {level: [L1, L3]}}
    - {source: generated, name: toy}
  eval: {exam: test.jsonl, toy: generated}
  generated: 3
  curriculum: true
rollout: {max_staleness: 1}
train: {batch_size: 3}
eval: {problems: 2, top_k: 5, without_tools: true}
