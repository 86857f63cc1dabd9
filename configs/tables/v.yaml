# Table V: which graphs are pruned.
reference: all pruned
rows:
  none pruned:
    config: {graph: {pruned: []}}
    paper: 40.99
  OSG pruned:
    config: {graph: {pruned: [osg]}}
    paper: 41.10
  TSG pruned:
    config: {graph: {pruned: [tsg]}}
    paper: 41.08
  OTSG pruned:
    config: {graph: {pruned: [otsg]}}
    paper: 41.32
  OSG and TSG pruned:
    config: {graph: {pruned: [osg, tsg]}}
    paper: 41.43
  OTSG and TSG pruned:
    config: {graph: {pruned: [otsg, tsg]}}
    paper: 41.34
  OTSG and OSG pruned:
    config: {graph: {pruned: [otsg, osg]}}
    paper: 41.49
  all pruned:
    config: {graph: {pruned: [otsg, osg, tsg]}}
    paper: 42.00
