# @package _global_

# The fine-tuning of the Fit3D paper's section 6, as an experiment of 4D-Humans. We have not run it.
# docs/training-sets.md says where it goes.
defaults:
  - hmr_vit_transformer.yaml

GENERAL:
  TOTAL_STEPS: 90_000
  CHECKPOINT_STEPS: 30_000
  CHECKPOINT_SAVE_TOP_K: -1 # Keep each.

TRAIN:
  LR: 1.0e-5
  WEIGHT_DECAY: 1.0e-4
  BATCH_SIZE: 64 # On each GPU.

DATASETS:
  TRAIN:
    BODYFIT-TRAIN:
      WEIGHT: 0.4286 # The weights of data=mix_all add up to 1, so this is 0.3 of the whole.
  SUPPRESS_BAD_POSES: false # It would drop the unusual poses that your data are there to teach.

trainer:
  devices: 4
  precision: 16
