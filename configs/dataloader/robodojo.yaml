# RoboDojo, as canonical samples. See docs/benchmarks/robodojo.md.
type: robodojo
dataset_dir: data/robodojo        # or hf://datasets/RoboDojo-Benchmark/RoboDojo
tasks: null                       # names of task folders; null is all
embodiment: arx_x5                # piper, piper_x
variant: null                     # sim, real; null goes by the data

multiview: true
camera_layout: [cam_head, cam_left_wrist, cam_right_wrist]
height: 384
width: 320
num_frames: 33
video_stride: 4
window_stride: 1
color_jitter: {enabled: true, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.0}

unify_action: true                # slots 0-9 and 34-43; false for joints
normalize_mode: min-max           # z-score, quantile, null
normalization_stats_path: null    # null computes them
val_fraction: 0.0
