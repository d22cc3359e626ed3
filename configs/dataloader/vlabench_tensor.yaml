# VLABench, as tensor samples, from OpenMOSS-Team/vlabench-lerobot-v3.0.
# See docs/benchmarks/vlabench.md.
type: robot_video
dataset_dir: data/vlabench-lerobot-v3.0
shape_meta:
  images:
    - {key: image, shape: [3, 256, 320]}
    - {key: wrist_image, shape: [3, 128, 160]}
    - {key: second_image, shape: [3, 128, 160]}
  action: [{key: default, raw_shape: 10, shape: 10}]
  state: [{key: default, raw_shape: 10, shape: 10}]
concat_multi_camera: robotwin
video_size: [384, 320]

num_frames: 33
action_video_freq_ratio: 4
val_set_proportion: 0.0
pretrained_norm_stats: null       # a checkpoint's dataset_stats.json; null computes one
text_embedding_cache_dir: null    # filled by `openwam text-cache`; null gives no context

processor:
  norm_default_mode: min/max
  train_transforms:
    - {_target_: ColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2}
