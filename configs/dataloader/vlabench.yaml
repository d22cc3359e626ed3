# VLABench, as canonical samples. See docs/benchmarks/vlabench.md.
type: vlabench
dataset_dir: data/vlabench        # or hf://datasets/OpenWAM/VLABench
opposite_grippers: false          # true for OpenWAM's checkpoints

multiview: true
camera_layout: [image, wrist_image, second_image]
height: 384
width: 320
num_frames: 33
video_stride: 4
window_stride: 1
color_jitter: {enabled: true, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.0}

unify_action: true                # slots 0-9
normalize_mode: min-max           # z-score, quantile, null
normalization_stats_path: null    # null computes them
val_fraction: 0.0
