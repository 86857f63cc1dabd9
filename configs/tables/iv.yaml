# Table IV: which graphs run, and in what order. `paper` is its TextVQA validation accuracy.
reference: OTSG then OSG & TSG
rows:
  no graph:
    config: {graph: {stages: []}}
    paper: 39.92
  OSG:
    config: {graph: {stages: [[osg]]}}
    paper: 40.00
  TSG:
    config: {graph: {stages: [[tsg]]}}
    paper: 41.21
  OTSG:
    config: {graph: {stages: [[otsg]]}}
    paper: 40.47
  OSG & TSG:
    config: {graph: {stages: [[osg, tsg]]}}
    paper: 41.27
  OTSG then OSG:
    config: {graph: {stages: [[otsg], [osg]]}}
    paper: 40.49
  OTSG then TSG:
    config: {graph: {stages: [[otsg], [tsg]]}}
    paper: 41.63
  all in parallel:
    config: {graph: {stages: [[otsg, osg, tsg]]}}
    paper: 40.14
  OSG & TSG then OTSG:
    config: {graph: {stages: [[osg, tsg], [otsg]]}}
    paper: 41.24
  OTSG then OSG & TSG:
    config: {graph: {stages: [[otsg], [osg, tsg]]}}
    paper: 42.00
