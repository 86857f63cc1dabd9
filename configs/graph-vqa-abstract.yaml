# Teney et al.'s model, for VQA's Abstract Scenes: 20 epochs over its 60,000 training questions.
#   ssgn train graph-vqa-abstract --train QUESTIONS --val QUESTIONS --out RUN
# It downloads BERT-base once, for its token embeddings. docs/graph-vqa.md lists the completed runs.
model: graph-vqa
train:
  steps: 9400
  batch_size: 128
  optimizer: adadelta
  learning_rate: 1.0
  warmup_steps: 0
  decay_steps: []
  clip_norm: null
  validations: 20
