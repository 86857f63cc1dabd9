# ST-VQA's Task 1: each question's 100-word dictionary is stored as its `candidates`, and can be copied.
#   ssgn train stvqa-task1 --train RECORDS --val RECORDS --out RUN --set inputs.fc7=DIRECTORY
# The dictionary holds the answer, so there is no vocabulary. It has not been trained to completion.
base: stvqa
answers: {vocabulary_size: 4}
