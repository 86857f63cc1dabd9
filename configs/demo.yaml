# A tiny model for generated scenes, with nothing pretrained. The README has its time and score.
#   ssgn demo
inputs:
  ocr: [box]
  objects: [label, box]
  cues: [asked]
caps: {question: null, objects: null, ocr: null}
text: {preset: null, layers: 0, width: 64, heads: 4}
network: {width: 64, heads: 4, encoder_layers: 1, decoder_layers: 2, dropout: 0}
graph: {edge_width: 32, log_edges: true, residual: true}
answers: {count_copyable: false, max_steps: null, split_possessive: false, scoring: softmax}
train:
  steps: 2000
  batch_size: 32
  learning_rate: 1.5e-3
  warmup_steps: 100
  decay_steps: [1600, 1850]
  decay_factor: 0.25
  clip_norm: 1.0
  policy_weight: 0  # the policy loss reinforces the current output, so accuracy plateaued at 83%
  validations: 5
