# LIBERO, as tensor samples, from OpenMOSS-Team/libero-lerobot-v3.0.
# See docs/benchmarks/libero.md.
type: robot_video
dataset_dir:
  - data/libero-lerobot-v3.0/libero_spatial
  - data/libero-lerobot-v3.0/libero_object
  - data/libero-lerobot-v3.0/libero_goal
  - data/libero-lerobot-v3.0/libero_10
shape_meta:
  images:
    - {key: image, shape: [3, 224, 224]}
    - {key: wrist_image, shape: [3, 224, 224]}
  action: [{key: default, raw_shape: 7, shape: 7}]
  state: [{key: default, raw_shape: 8, shape: 8}]
concat_multi_camera: horizontal
video_size: [224, 448]

num_frames: 33
action_video_freq_ratio: 4
val_set_proportion: 0.0
pretrained_norm_stats: null       # a checkpoint's dataset_stats.json; null computes one
text_embedding_cache_dir: null    # filled by `openwam text-cache`; null gives no context

processor:
  norm_default_mode: min/max
  delta_action_dim_mask:          # deltas, which are zero past an episode's end
    default: [true, true, true, true, true, true, false]
  train_transforms:
    - {_target_: ColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2}
