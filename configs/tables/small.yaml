# The contribution of each component of `small`.
rows:
  small:
    config: {}
  question read alone:
    config: {inputs: {ocr: [word_pieces, box]}}
  no cues:
    config: {inputs: {cues: []}}
  no links:
    config: {network: {links: false}}
  M4C's targets:
    config: {answers: {targets: m4c}}
  dense graphs:
    config: {graph: {pruned: []}}
  no graphs:
    config: {graph: {stages: []}}
