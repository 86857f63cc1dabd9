# Fine-tunes the shipped model on fields of receipts, invoices, forms and labels.
# Every answer is copied from the page, or is empty. The schedule is sized from the data.
#   ssgn train extract --train labels.csv --out RUN
base: default
answers: {copy_only: true}
train:
  init_from: default
  epochs: 6
  steps: 2000
  batch_size: 4
  learning_rate: 3.0e-4
  warmup_steps: 150
  decay_steps: [900, 1300, 1600, 1850]
  decay_factor: 0.5
  validations: 2
