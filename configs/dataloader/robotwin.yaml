# RoboTwin 2.0, as canonical samples. See docs/benchmarks/robotwin.md.
type: robotwin
dataset_dir: data/robotwin        # or hf://datasets/TianxingChen/RoboTwin2.0
tasks: null                       # names of task folders; null is all
embodiment: aloha-agilex
variant: both                     # clean_50, randomized_500
quaternion_order: wxyz            # xyzw for OpenWAM's checkpoints

multiview: true
camera_layout: [head_camera, left_camera, right_camera]
height: 384
width: 320
num_frames: 33
video_stride: 4
window_stride: 1
color_jitter: {enabled: false, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.0}

unify_action: true                # slots 0-9 and 34-43; false for joints
normalize_mode: min-max           # z-score, quantile, null
normalization_stats_path: null    # null computes them
val_fraction: 0.0
