# ST-VQA's Task 2: the vocabulary is the task's 30,000 words, one per line.
#   ssgn train stvqa-task2 --train RECORDS --val RECORDS --out RUN --set inputs.fc7=DIRECTORY
# It needs a GPU, and has not been trained to completion.
base: stvqa
answers: {vocabulary_file: stvqa_task2_dictionary.txt}
