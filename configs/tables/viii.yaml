# Table VIII: the overlap score of the object graph (Eq. 6), and its threshold.
reference: DIoU 0.3
rows:
  DIoU 0.01:
    config: {graph: {pruning: {overlap: diou, epsilon: 0.01}}}
    paper: 41.15
  DIoU 0.1:
    config: {graph: {pruning: {overlap: diou, epsilon: 0.1}}}
    paper: 41.51
  DIoU 0.3:
    config: {graph: {pruning: {overlap: diou, epsilon: 0.3}}}
    paper: 42.00
  DIoU 0.8:
    config: {graph: {pruning: {overlap: diou, epsilon: 0.8}}}
    paper: 41.67
  IoU 0.3:
    config: {graph: {pruning: {overlap: iou, epsilon: 0.3}}}
    paper: 41.47
  GIoU 0.3:
    config: {graph: {pruning: {overlap: giou, epsilon: 0.3}}}
    paper: 41.03
  CIoU 0.3:
    config: {graph: {pruning: {overlap: ciou, epsilon: 0.3}}}
    paper: 41.66
