# RoboCasa365, as canonical samples. See docs/benchmarks/robocasa365.md.
type: robocasa365
dataset_dir: data/robocasa365     # or hf://datasets/OpenWAM/RoboCasa365

multiview: true
camera_layout:
  - observation.images.robot0_agentview_left
  - observation.images.robot0_eye_in_hand
  - observation.images.robot0_agentview_right
height: 384
width: 320
num_frames: 33
video_stride: 4
window_stride: 1
color_jitter: {enabled: true, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.0}

unify_action: true                # action in slots 0-9 and 68-72, state in 0-9 and 68-76
normalize_mode: min-max           # z-score, quantile, null
normalization_stats_path: null    # null computes them
val_fraction: 0.0
