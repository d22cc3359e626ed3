# FastWAM's and EasyWAM's tensor samples. Every key is described in docs/tensor-samples.md.
type: robot_video
dataset_dir: ???                  # a path, or a list of paths
shape_meta:                       # the columns observation.images.KEY, action and observation.state
  images:
    - {key: image, shape: [3, 224, 224]}
    - {key: wrist_image, shape: [3, 224, 224]}
  action: [{key: default, raw_shape: 7, shape: 7}]
  state: [{key: default, raw_shape: 8, shape: 8}]
concat_multi_camera: horizontal   # vertical, robotwin
video_size: [224, 448]

num_frames: 33
action_video_freq_ratio: 4
val_set_proportion: 0.05          # whole episodes, the same ones as in FastWAM
pretrained_norm_stats: null       # a dataset_stats.json; null computes one

text_embedding_cache_dir: null    # filled by `openwam text-cache`; null gives no context
context_len: 128
mixed_precision: null             # bf16, fp16, no

processor:                        # WAMProcessor's arguments; see docs/processors.md
  norm_default_mode: min/max      # z-score, q01/q99
  train_transforms:
    - {_target_: ColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2}
