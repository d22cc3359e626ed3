# All five benchmarks in the 80 unified slots. See docs/benchmarks/README.md.
type: mixture
weight_strategy: proportional     # uniform, inverse_size, manual
height: 384
width: 320
num_frames: 33
video_stride: 4

datasets:                         # leave one out with datasets.NAME.enabled=false
  libero:
    type: libero
    dataset_dir: data/libero
    multiview: true
    unify_action: true
    color_jitter: false
  robotwin:
    type: robotwin
    dataset_dir: data/robotwin
    multiview: true
    unify_action: true
    color_jitter: false
  robodojo:
    type: robodojo
    dataset_dir: data/robodojo
    multiview: true
    unify_action: true
    color_jitter: true
  robocasa365:
    type: robocasa365
    dataset_dir: data/robocasa365
    multiview: true
    unify_action: true
    color_jitter: true
  vlabench:
    type: vlabench
    dataset_dir: data/vlabench
    multiview: true
    unify_action: true
    color_jitter: true
