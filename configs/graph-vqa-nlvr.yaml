# Graph VQA for NLVR, with the options that are not in the paper. docs/graph-vqa.md has its time and scores.
#   ssgn train graph-vqa-nlvr --train train.json --val dev.json --out RUN
model: graph-vqa
question: {edges: [parse, order], iterations: 2, min_count: 5, vectors: null}
scene: {features: [], edges: [contact], containers: [box], iterations: 1}
network: {width: 48, dropout: 0, pass_states: true, counting: true}
train:
  steps: 4000
  batch_size: 64
  learning_rate: 4.0e-3
  pretrained_rate: 1.0
  warmup_steps: 200
  warmup_factor: 0.1
  decay_steps: [3000, 3600]
  decay_factor: 0.3
  clip_norm: 4.0
  validations: 10
  contrast: 3
  swaps:
    - [black, blue, yellow]
    - [circle/circles, square/squares, triangle/triangles]
