# The default without a GPU: coarse inputs and small networks, so that many trials fit into minutes.
# A search starts from the first of each list and each range's `start`. Its epochs are few, and the search adds more
# where the budget allows. See docs/spaces.md.
all:
  window_size: [128, 64, 256]
  velocity_bins: [48, 32, 64]
  frame_stride: [3, 4, 2]
  epochs: {low: 4, high: 80, log: true, start: 10}
  min_epoch_size: 1500
  batch_size: [64, 32]
  optimizer: [muon, adamw]
  learning_rate: {low: 0.0015, high: 0.015, log: true, start: 0.005}
  weight_decay: 0.05
  label_smoothing: 0.1
  gain: 0.1
  time_mask: {low: 0, high: 0.3, start: 0}
  noise: {low: 0, high: 0.3, start: 0.2}
  velocity_shift: {low: 0, high: 0.04, start: 0.023}
  scoring: [gallery, network]
  torso_view: [false, true]
  activation: [relu, swish, mish]

gaitnet:
  velocity_bins: [64, 48, 96]
  torso_view: false # It has that view built in.
  layers: [3, 2, 4]
  units: [128, 96, 192]
  crop_s: [1.5, 1, 2]
  epochs: {low: 5, high: 120, log: true, start: 10}
  learning_rate: {low: 0.0015, high: 0.012, log: true, start: 0.004}

tcn:
  velocity_bins: [64, 48, 96]
  torso_view: [true, false]
  network_size: [tiny, micro, small]
  layers: {low: 3, high: 8, start: 4}
  crop_s: [1.5, 2, 3]
  epochs: {low: 5, high: 120, log: true, start: 9}

dsda:
  velocity_bins: [32, 48, 64]
  frame_stride: [4, 3, 2]
  torso_view: [true, false]
  activation: [elu, relu, swish, mish]
  layers: [4, 3, 5]
  width: [0.25, 0.5, 1]
  scales: ["50/50", "25/30", "35/25"]
  dropout: {low: 0, high: 0.4, start: 0.1}
  epochs: {low: 4, high: 80, log: true, start: 8}

cnn2d:
  velocity_bins: [32, 48, 64]
  torso_view: [true, false]
  activation: [elu, relu, swish, mish]
  layers: [4, 3, 5]
  width: [1, 2]
  dropout: {low: 0, high: 0.5, start: 0.1}

vgg16: &vgg
  width: [0.125, 0.0625, 0.25]
  dropout: {low: 0, high: 0.3, start: 0}
  batch_size: [32, 64]
  epochs: {low: 2, high: 60, log: true, start: 3}
  learning_rate: {low: 0.0003, high: 0.008, log: true, start: 0.003}
vgg19: *vgg

resnet18: &resnet
  width: [0.25, 0.125, 0.5]
  crop_s: [3, 2]
  epochs: {low: 2, high: 60, log: true, start: 4}
  learning_rate: {low: 0.0015, high: 0.02, log: true, start: 0.01}
resnet50:
  <<: *resnet
  width: [0.125, 0.25]

lstm:
  layers: [1, 2]
  units: [128, 64, 192]
  bidirectional: [false, true]
  dropout: {low: 0, high: 0.5, start: 0.2}
  crop_s: [2, 3, 1.5]
  learning_rate: {low: 0.002, high: 0.03, log: true, start: 0.01}

pca-svm:
  scoring: [network, gallery]
  features: [cadence, pixels]
  kernel: [rbf, linear]
  components: {low: 32, high: 256, log: true, start: 128}
  penalty: {low: 0.3, high: 100, log: true, start: 10}
  gamma: {low: 0.2, high: 4, log: true, start: 1}

supervector:
  torso_view: false
  velocity_bins: [64, 48]
  frame_stride: [2, 3]
  scoring: network
  centers: [64, 128]
  components: [64, 96]
  shrinkage: {low: 0.02, high: 0.5, log: true, start: 0.1}

resnet18-imagenet: &imagenet # The input is fixed, so that all trials share the frozen features.
  window_size: 128
  torso_view: false
  velocity_bins: 96
  frame_stride: 1
  scoring: gallery
  last_stage: [3, 2, 4]
  stages: [3, 2, 1]
  bands: [24, 12, 6]
  shrinkage: {low: 0.02, high: 0.5, log: true, start: 0.1}
  fine_tune: false # On a CPU, one fine-tuning costs as much as thirty frozen trials.
  # The remaining settings apply to fine-tuning.
  epochs: 4
  batch_size: 32
  optimizer: adamw
  learning_rate: 0.0005
  time_mask: 0
  noise: 0.1
  velocity_shift: 0.02
resnet50-imagenet: &large-imagenet
  <<: *imagenet
  frame_stride: 2
vgg16-imagenet:
  <<: *large-imagenet
  velocity_bins: 48
