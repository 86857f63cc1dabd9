model: ssgn
seed: 0
fields: []
train:
  steps: 2300
  epochs: null
  init_from: null
  batch_size: 24
  accumulation: 1
  mixed_precision: false
  optimizer: adam
  learning_rate: 0.0006
  pretrained_rate: 0.15
  warmup_steps: 60
  warmup_factor: 0.2
  decay_steps: [920, 1260, 1520, 1740, 1930, 2080, 2200]
  decay_factor: 0.62
  clip_norm: 1.0
  validations: 8
  metric: exact
  hold_out: 0.1
  policy_weight: 0.0
inputs:
  ocr: [context, box]
  objects: [label, box]
  cues: [shape, size, order, asked, overlap, key]
  appearance_width: 2048
  fasttext_width: 300
  feature_source: ''
  fc7: null
  detect_objects: false
  reading_order: true
  word_parts: true
caps: {question: null, objects: null, ocr: null}
text: {width: 384, heads: 12, preset: 'hf://cross-encoder/ms-marco-MiniLM-L6-v2',
  layers: 6, learnt_pieces: 4000, train_table: false, dropout: 0.0, page_layers: 4}
network: {width: 128, heads: 4, encoder: joint, encoder_layers: 1, decoder_layers: 2,
  dropout: 0.1, links: true}
graph:
  stages:
  - [otsg]
  - [osg, tsg]
  pruned: [otsg, osg, tsg]
  pruning: {otsg_theta: 0.5, osg_theta: 0.5, overlap: diou, epsilon: 0.3, alpha: 5.0,
    beta: 0.3, gamma: 2.0, delta: 0.5}
  pruned_edges: removed
  layer: ssgn
  soft_pruning: null
  edge_width: 32
  log_edges: true
  residual: true
answers: {vocabulary_size: 100, vocabulary_file: build/default/data/closed_answers.txt, min_count: 5,
  count_copyable: false, max_steps: 41, split_possessive: false, scoring: sigmoid,
  targets: spans, copy_only: false, align_labels: true, empty_margin: 2.0}
