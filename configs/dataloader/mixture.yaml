# Several datasets as one. Every key is described in docs/mixtures.md.
type: mixture
weight_strategy: proportional     # uniform, inverse_size, or manual with a `weight` in each source

num_frames: 33                    # these five apply to every source
video_stride: 4
height: 384
width: 320
frame_cache_gb: auto

datasets:
  first:
    type: lerobot
    dataset_dir: ???
    unify_action: true            # 80 slots, so that the widths agree
  second:
    type: lerobot
    dataset_dir: ???
    unify_action: true
