# The training config of the shipped model. `make default` trains it, and docs/default.md has its data and scores.
# To adapt the shipped model to your own questions:
#   ssgn train default --train DATA --out RUN --init-from default --steps 300
base: small
inputs:
  cues: [shape, size, order, asked, overlap, key]
  reading_order: true
  word_parts: true
  detect_objects: false
text: {page_layers: 4}
network: {dropout: 0.1}
answers: {align_labels: true, empty_margin: 2}
train:
  steps: 2300
  batch_size: 24
  learning_rate: 6.0e-4
  warmup_steps: 60
  decay_steps: [920, 1260, 1520, 1740, 1930, 2080, 2200]
  decay_factor: 0.62
  validations: 8
  metric: exact
