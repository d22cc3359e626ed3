# RoboTwin 2.0, as tensor samples, from OpenMOSS-Team/robotwin2.0-lerobot-v3.0.
# See docs/benchmarks/robotwin.md.
type: robot_video
dataset_dir:
  - data/robotwin2.0-lerobot-v3.0/clean
  - data/robotwin2.0-lerobot-v3.0/random
shape_meta:
  images:
    - {key: cam_high, shape: [3, 256, 320]}
    - {key: cam_left_wrist, shape: [3, 128, 160]}
    - {key: cam_right_wrist, shape: [3, 128, 160]}
  action: [{key: default, raw_shape: 14, shape: 14}]
  state: [{key: default, raw_shape: 14, shape: 14}]
concat_multi_camera: robotwin
video_size: [384, 320]

num_frames: 33
action_video_freq_ratio: 4
val_set_proportion: 0.01
pretrained_norm_stats: null       # a checkpoint's dataset_stats.json; null computes one
text_embedding_cache_dir: null    # filled by `openwam text-cache`; null gives no context

processor:
  norm_default_mode: z-score
  train_transforms:
    - {_target_: ColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2}
