# PaXini OmniSharing: DF-2 and DF-2R, or DF-1 as video only. See docs/omnisharing.md.
type: omnisharing
dataset_dir: ???                  # searched at any depth
hand_model: null                  # glove, mano, dh13, dh5, raw (DF-1); null takes the only kind
episodes: null                    # indices or episode numbers; null is all

multiview: null                   # true tiles the cameras of camera_layout
target_camera: null               # single view; null is RGBD_0
camera_layout: null               # multiview, such as [RGBD_0, RGB_Camera0, RGB_Camera4]
max_camera_gap_ms: 100            # between a row and the nearest frame
height: 384
width: 320
num_frames: 33
video_stride: 4
window_stride: 1

tactile: false                    # true adds tactile and tactile_mask to each sample
joints: null                      # names; null is all that fit
unify_action: true                # wrists in slots 0-8 and 34-42, joints from 10 and 44
normalize_mode: min-max           # z-score, quantile, null
val_fraction: 0.0
