# Teney et al.'s Table 1, for a Graph VQA config. `paper` is the accuracy over pairs on the balanced test set.
rows:
  full model:
    config: {}
    paper: 39.1
  1 no parse:
    config: {question: {edges: [order]}}
    paper: 37.9
  2 words not pretrained:
    config: {question: {vectors: null}}
    paper: 33.8
  3 no scene edge features:
    config: {scene: {edges: []}}
    paper: 36.8
  4 no question graph:
    config: {question: {iterations: 0}}
    paper: 37.1
  5 no scene graph:
    config: {scene: {iterations: 0}}
    paper: 37.0
  6 neither graph:
    config: {question: {iterations: 0}, scene: {iterations: 0}}
    paper: 35.7
  7 one question iteration:
    config: {question: {iterations: 1}}
    paper: 39.0
  8 one scene iteration:
    config: {scene: {iterations: 1}}
    paper: 37.9
  9 one iteration of each:
    config: {question: {iterations: 1}, scene: {iterations: 1}}
    paper: 39.1
  10 uniform matching:
    config: {network: {matching: false}}
    paper: 24.4
