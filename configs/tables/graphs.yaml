# Whether the spatial graphs and their pruning help. docs/research.md has the results on real boxes.
#   ssgn ablate graphs --config default --train DATA --val DATA --out DIRECTORY
reference: no graph
rows:
  no graph: {config: {graph: {stages: []}}}
  sparse graphs: {config: {}}
  dense graphs: {config: {graph: {pruned: []}}}
