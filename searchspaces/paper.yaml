# The two papers' own spaces, at full resolution and without augmentation. docs/papers.md lists the readings.
all:
  window_size: [128, 64, 256]
  schedule: constant

tcn: # The TCN paper's Table 2, with the batch size of its winner added.
  activation: [relu, swish, mish]
  batch_size: [32, 16, 64, 128, 256]
  learning_rate: {low: 0.09, high: 0.15}
  normalise_learning_rate: true
  network_size: [small, medium, large]
  layers: [6, 7, 8, 9]
  optimizer: [nadam, sgd, rmsprop]
  sgd_momentum: 0.09
  sgd_decay: 1.0e-6
  epochs: 40

dsda: # The DSDA paper's Tables 5 and 6, around its training settings.
  scales: ["35/5 25/10 25/20", "50/50", "25/30", "25/10", "25/20", "15/5", "15/10", "35/5", "35/10"]
  similarity: [product, sum, concatenation]
  activation: [elu, relu, swish, mish]
  layers: [4, 3, 5]
  optimizer: [adam, nadam, rmsprop]
  learning_rate: 0.001
  beta2: 0.98
  epsilon: 1.0e-9
  batch_size: 64
  dropout: 0.2
  epochs: 15

cnn2d: # As published with IDRad.
  optimizer: adam
  learning_rate: 0.001
  weight_decay: 0.0005
  batch_size: 64
  epochs: 40

# Neither paper gives settings for the other baselines. These are the standard networks, with a small space each.
vgg16: &standard
  optimizer: [adam, nadam, rmsprop]
  learning_rate: {low: 0.00003, high: 0.003, log: true}
  batch_size: [32, 64, 128]
  epochs: 40
vgg19: *standard
resnet18: *standard
resnet50: *standard
lstm: &small
  <<: *standard
  learning_rate: {low: 0.0003, high: 0.01, log: true}
gaitnet: *small

pca-svm:
  features: pixels
  kernel: [rbf, linear]
  components: {low: 32, high: 512, log: true}
  penalty: {low: 0.1, high: 100, log: true}

supervector:
  centers: [64, 32, 128]

resnet18-imagenet: &imagenet # Fine-tuned from the last stage's global average, as is usual.
  <<: *standard
  fine_tune: true
  last_stage: 4
  stages: 1
  bands: 1
resnet50-imagenet: *imagenet
vgg16-imagenet: *imagenet
