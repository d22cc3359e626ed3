# LIBERO, as canonical samples. See docs/benchmarks/libero.md.
type: libero
dataset_dir: data/libero          # or hf://datasets/OpenWAM/LIBERO

multiview: true
camera_layout:
  - observation.images.image
  - observation.images.image2
  - null
height: 384
width: 320
num_frames: 33
video_stride: 4
window_stride: 1
color_jitter: {enabled: false, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.0}

unify_action: true                # slots 0-9
normalize_mode: min-max           # z-score, quantile, null
normalization_stats_path: null    # null computes them
val_fraction: 0.0
