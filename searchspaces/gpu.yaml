# The default with a GPU: finer inputs, longer training and full-size networks. See docs/spaces.md.
all:
  window_size: [128, 64, 256]
  velocity_bins: [64, 48, 96, null]
  frame_stride: [2, 1, 3]
  epochs: {low: 20, high: 200, log: true, start: 60}
  min_epoch_size: 1500
  batch_size: [64, 32, 128, 256]
  optimizer: [muon, adamw, nadam]
  schedule: [one-cycle, constant]
  learning_rate: {low: 0.0002, high: 0.012, log: true, start: 0.002}
  weight_decay: {low: 0.001, high: 0.3, log: true, start: 0.05}
  label_smoothing: {low: 0, high: 0.3, start: 0.1}
  gain: {low: 0, high: 0.3, start: 0.1}
  time_mask: {low: 0, high: 0.5, start: 0.2}
  noise: {low: 0, high: 0.4, start: 0.2}
  activation: [relu, swish, mish]
  dropout: {low: 0, high: 0.5, start: 0.1}
  velocity_shift: {low: 0, high: 0.05, start: 0}
  scoring: [gallery, network]
  torso_view: [true, false]
  loss: [cross-entropy, cosface, arcface]

gaitnet:
  frame_stride: [3, 2, 1]
  torso_view: false # It has that view built in.
  layers: [3, 2, 4, 5]
  units: [128, 192, 256, 384]
  crop_s: [1.5, 1, 2]
  epochs: {low: 40, high: 400, log: true, start: 120}
  learning_rate: {low: 0.001, high: 0.012, log: true, start: 0.004}
  dropout: {low: 0, high: 0.3, start: 0}
  time_mask: {low: 0, high: 0.3, start: 0}
  velocity_shift: {low: 0, high: 0.05, start: 0.023}

tcn:
  network_size: [tiny, micro, small, medium, large]
  layers: {low: 4, high: 9, start: 6}
  crop_s: [2, 3, 1.5]
  dropout: {low: 0, high: 0.3, start: 0}
  learning_rate: {low: 0.0005, high: 0.012, log: true, start: 0.004}

dsda:
  activation: [elu, relu, swish, mish]
  layers: [4, 3, 5]
  width: [1, 0.5, 2]
  scales: ["25/30", "50/50", "35/5", "35/5 25/10 25/20"]
  learning_rate: {low: 0.0002, high: 0.006, log: true, start: 0.001}

cnn2d:
  activation: [elu, relu, swish, mish]
  layers: [4, 3, 5]
  width: [1, 2, 4]

vgg16: &vgg
  width: [1, 0.5, 0.25]
  learning_rate: {low: 0.00005, high: 0.003, log: true, start: 0.0003}
vgg19: *vgg

resnet18: &resnet
  width: [1, 0.5, 0.25]
  crop_s: [3, 2]
resnet50: *resnet

lstm:
  layers: [1, 2, 3]
  units: [128, 256, 512]
  bidirectional: [false, true]
  crop_s: [2, 3, 1.5]
  learning_rate: {low: 0.001, high: 0.03, log: true, start: 0.01}

pca-svm:
  scoring: [network, gallery]
  torso_view: [false, true]
  features: [cadence, pixels]
  kernel: [rbf, linear]
  components: {low: 32, high: 512, log: true, start: 128}
  penalty: {low: 0.1, high: 300, log: true, start: 10}
  gamma: {low: 0.1, high: 8, log: true, start: 1}

supervector:
  torso_view: false
  velocity_bins: [64, 48]
  frame_stride: [2, 3]
  scoring: network
  centers: [128, 64, 256]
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
  fine_tune: [false, true]
  # The remaining settings apply to fine-tuning.
  epochs: 20
  loss: cross-entropy
  batch_size: 32
  optimizer: adamw
  learning_rate: 0.0005
  time_mask: 0
  noise: 0.1
  velocity_shift: 0.02
  schedule: one-cycle
  weight_decay: 0.05
  label_smoothing: 0.1
  gain: 0.1
resnet50-imagenet: *imagenet
vgg16-imagenet: *imagenet
