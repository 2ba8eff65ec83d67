# A task for lmms-eval. It runs in the folder that holds problems.jsonl.
task: toy
dataset_path: json
dataset_kwargs: {data_files: {test: problems.jsonl}}
test_split: test
output_type: generate_until
doc_to_visual: !function toy.pictures
doc_to_text: question
doc_to_target: answer
generation_kwargs: {max_new_tokens: 1024, temperature: 0}
process_results: !function toy.score
metric_list:
  - {metric: accuracy, aggregation: mean, higher_is_better: true}
