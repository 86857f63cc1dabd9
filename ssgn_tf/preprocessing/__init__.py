"""String ops that both models share: input validation, node selection and tokenization."""
