# The paper's TextVQA run, on MMF's features. It needs a GPU, and has not been trained to completion.
#   ssgn train textvqa --train RECORDS --val RECORDS --out RUN --set inputs.fc7=DIRECTORY
base: paper
inputs: {fc7: fc7}  # the directory of fc7_w.pkl and fc7_b.pkl, since MMF stores fc6 activations
