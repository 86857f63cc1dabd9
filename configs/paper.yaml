# SSGN as published: its sizes, inputs and schedule, which are also every key's default.
#   ssgn train paper --train RECORDS --val RECORDS --out RUN
# It needs appearance features and fastText vectors, and a GPU. It has not been trained to completion.
inputs:
  ocr: [fasttext, phoc, appearance, box]
  objects: [appearance, box]
caps: {question: 20, objects: 100, ocr: 50}
text: {preset: "hf://google-bert/bert-base-uncased", layers: 3, width: 768, heads: 12}
network: {width: 768, heads: 12, encoder_layers: 2, decoder_layers: 4}
answers: {vocabulary_size: 5000, max_steps: 12}
train: {steps: 24000, batch_size: 128, learning_rate: 1.0e-4, decay_steps: [10000, 21000]}
