# RoboCasa365, as tensor samples, from OpenMOSS-Team/robocasa365-lerobot-v3.0.
# See docs/benchmarks/robocasa365.md.
type: robot_video
dataset_dir:
  - data/robocasa365-lerobot-v3.0/pretrain-atomic
  - data/robocasa365-lerobot-v3.0/pretrain-composite
shape_meta:
  images:
    - {key: robot0_agentview_left, shape: [3, 256, 256]}
    - {key: robot0_agentview_right, shape: [3, 256, 256]}
    - {key: robot0_eye_in_hand, shape: [3, 256, 256]}
  action: [{key: default, raw_shape: 12, shape: 12}]
  state: [{key: default, raw_shape: 16, shape: 16}]
concat_multi_camera: horizontal
video_size: [256, 768]

num_frames: 33
action_video_freq_ratio: 4
val_set_proportion: 0.0
pretrained_norm_stats: null       # a checkpoint's dataset_stats.json; null computes one
text_embedding_cache_dir: null    # filled by `openwam text-cache`; null gives no context

processor:
  norm_default_mode: min/max
  delta_action_dim_mask:          # deltas, which are zero past an episode's end
    default: [true, true, true, true, false, true, true, true, true, true, true, false]
  train_transforms:
    - {_target_: ColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2}
