# The first of the shipped model's two training runs, in which every layer reads the question with the page.
base: default
text: {page_layers: 0}
train:
  steps: 3000
  batch_size: 16
  learning_rate: 7.0e-4
  warmup_steps: 100
  decay_steps: [1300, 1700, 2030, 2300, 2530, 2730, 2890]
  validations: 6
