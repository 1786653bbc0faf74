description: The papers' models and gaitnet on 10 people, in ten minutes on a laptop.
targets: [10]
budget: 10m
entries:
  - model: gaitnet
  - model: tcn
  - model: dsda
  - model: cnn2d
  - model: vgg16
  - model: vgg19
  - model: resnet18
  - model: resnet50
  - model: lstm
  - model: pca-svm
  - {model: tcn, train_share: 0.5}
  - {model: dsda, train_share: 0.5}
