# For a laptop: a frozen ResNet-18, and NcPU on the layers above it. Every key, with its default.
learner: ncpu           # or nsu, nnpu
nsu_head: linear        # or deep
prior:                  # the damaged share of all buildings, if you know it; it sets the count
wrong_share: 0.05       # for nSU: the share of marks or pairs that are wrong
steps: 100              # training steps above the backbone
fine_tune_steps:        # steps of NcPU through the whole backbone; by default where it pays; 0: never
max_unlabelled: 10000   # buildings sampled for training
seed: 0
backbone: resnet18      # or resnet50
resolution_m: 0.5       # the grid that both dates are read on
chip_zoom: 1            # how much the post chip is enlarged; 1.5 is slower, and about as good
weights:                # a folder with the pretrained weights, for a machine offline
align: true             # move the pre image and the footprints onto the post image
device: auto            # CUDA, then MPS, then all CPU cores
precision: auto         # int8 on a CPU, float16 on CUDA; or float32
block_px: 2048          # the unit of work and of resuming; it never changes a result

title:                  # of the map; else the run folder's name
event_id:               # such as a GLIDE number
organisation:           # who issues the map
credit:                 # for the imagery; else from its STAC item or tags
licence:                # of the imagery, likewise
sensor:                 # that took the imagery, likewise
contact:                # whom readers can ask
note:                   # the analyst's, for the sheet and the report
