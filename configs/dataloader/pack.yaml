# TAP-Net's block-packing instances. Every key is described in docs/pack.md.
type: pack
dataset_dir: ???                  # such as data/rand_2d, or one pack-train-* folder in it

input_type: bot                   # simple, rot, rot-old, bot-rot, use-static, use-pnet, mul, mul-with
heightmap_type: diff              # full, zero
allow_rot: true
container_width: 5                # of the target container
unit: 1.0
no_precedence: false
mix_data_file: null               # a second dataset_dir, for the second half of the samples
layout: null                      # reference or document; null reads it from the geometry
