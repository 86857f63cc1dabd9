# Table IX: theta, the distance threshold of the object-token graph and of the object graph.
reference: both 0.5
rows:
  OTSG 0.3:
    config: {graph: {pruning: {otsg_theta: 0.3}}}
    paper: 41.35
  OTSG 0.4:
    config: {graph: {pruning: {otsg_theta: 0.4}}}
    paper: 41.56
  OTSG 0.6:
    config: {graph: {pruning: {otsg_theta: 0.6}}}
    paper: 41.11
  OSG 0.3:
    config: {graph: {pruning: {osg_theta: 0.3}}}
    paper: 41.10
  OSG 0.4:
    config: {graph: {pruning: {osg_theta: 0.4}}}
    paper: 41.51
  OSG 0.6:
    config: {graph: {pruning: {osg_theta: 0.6}}}
    paper: 41.33
  both 0.5:
    config: {graph: {pruning: {otsg_theta: 0.5, osg_theta: 0.5}}}
    paper: 42.00
