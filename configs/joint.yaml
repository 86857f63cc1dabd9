# TextVQA with ST-VQA as extra training data. It keeps TextVQA's vocabulary, and validates on TextVQA.
#   ssgn train joint --train TEXTVQA STVQA --val TEXTVQA_VAL --out RUN --set inputs.fc7=DIRECTORY
# It needs a GPU, and has not been trained to completion.
base: textvqa
answers: {vocabulary_file: fixed_answer_vocab_textvqa_5k.txt}
