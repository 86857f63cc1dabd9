# Two ways in which the authors' code departs from their paper. docs/model.md lists the others.
reference: as the paper says
rows:
  zeroed edges:
    config: {graph: {pruned_edges: zeroed}}
  cascade encoder:
    config: {network: {encoder: cascade}}
  as the paper says:
    config: {}
