# Table X: graph attention and soft pruning instead of the paper's graph layer.
reference: SSGN
rows:
  GAT:
    config: {graph: {layer: gat, pruned: []}}
    paper: 39.86
  GAT, soft 0.01:
    config: {graph: {layer: gat, pruned: [], soft_pruning: 0.01}}
    paper: 40.01
  GAT, soft median:
    config: {graph: {layer: gat, pruned: [], soft_pruning: median}}
    paper: 39.99
  GAT, soft mean:
    config: {graph: {layer: gat, pruned: [], soft_pruning: mean}}
    paper: 39.94
  GAT, spatial:
    config: {graph: {layer: gat}}
    paper: 40.70
  SSGN:
    config: {graph: {layer: ssgn}}
    paper: 42.00
