# ST-VQA's Task 3, with no dictionary. It needs a GPU, and has not been trained to completion.
#   ssgn train stvqa --train RECORDS --val RECORDS --out RUN --set inputs.fc7=DIRECTORY
base: textvqa
train: {metric: anls}
