# Any LeRobot v3.0, v2.1 or v2.0 dataset. Every key is described in docs/config.md.
type: lerobot
dataset_dir: ???                  # a path, or a list of paths
action_keys: [action]             # columns, joined in this order; [] for video only
state_keys: null                  # null is [observation.state]

multiview: null                   # true tiles the cameras of camera_layout
target_camera: null               # single view; null takes the only colour camera
camera_layout: null               # multiview: [top, bottom left, bottom right]; null is black
height: 384
width: 320

num_frames: 33
video_stride: 4
window_stride: 1

normalize_mode: min-max           # z-score, quantile, null
unify_action: null                # true, with unify_action_map, unify_state_map

episodes: null                    # episode numbers; null is all
val_fraction: 0.0                 # whole episodes, seeded

frame_cache_gb: auto              # memory for decoded frames; auto is half of it, 0 is none
frame_cache_dir: null             # a folder that keeps them between runs
