# Fig. 4: the token graph's distance threshold (alpha) and range of height ratios (beta to gamma).
# The ranges are those in the paper's text, which reports no accuracies, and no alpha other than 5.
reference: alpha 5, heights 0.3 to 2
rows:
  alpha 1:
    config: {graph: {pruning: {alpha: 1}}}
  alpha 3:
    config: {graph: {pruning: {alpha: 3}}}
  alpha 7:
    config: {graph: {pruning: {alpha: 7}}}
  alpha 9:
    config: {graph: {pruning: {alpha: 9}}}
  heights 0.1 to 2.5:
    config: {graph: {pruning: {beta: 0.1, gamma: 2.5}}}
  heights 0.5 to 1.5:
    config: {graph: {pruning: {beta: 0.5, gamma: 1.5}}}
  heights 0.8 to 1.2:
    config: {graph: {pruning: {beta: 0.8, gamma: 1.2}}}
  alpha 5, heights 0.3 to 2:
    config: {graph: {pruning: {alpha: 5, beta: 0.3, gamma: 2}}}
    paper: 42.00
