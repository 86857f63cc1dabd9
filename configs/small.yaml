# For a few thousand questions and a CPU. docs/small.md has its training time, scores and ablations.
#   ssgn train small --train DATA --out RUN
inputs:
  ocr: [context, box]
  objects: [label, box]
  cues: [shape, size, order, asked, overlap]
caps: {question: null, objects: null, ocr: null}
text:
  preset: "hf://cross-encoder/ms-marco-MiniLM-L6-v2"
  layers: 6
  width: 384
  heads: 12
  train_table: false
  dropout: 0
network: {width: 128, heads: 4, encoder_layers: 1, decoder_layers: 2, dropout: 0.2, links: true}
graph: {edge_width: 32, log_edges: true, residual: true}
answers:
  vocabulary_size: 100
  min_count: 5
  count_copyable: false
  max_steps: null
  split_possessive: false
  targets: spans
train:
  steps: 650
  batch_size: 32
  learning_rate: 7.0e-4
  pretrained_rate: 0.15
  warmup_steps: 65
  decay_steps: [325, 455, 550]
  decay_factor: 0.4
  clip_norm: 1.0
  policy_weight: 0
  validations: 3
