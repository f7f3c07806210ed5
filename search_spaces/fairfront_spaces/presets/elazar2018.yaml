# Elazar and Goldberg (2018): with `encoder: lstm`, h is the LSTM's last state. The ranges are those they swept.
capacity: [300, 500, 1000, 2000, 5000, 8000]
lambda_adv: [0.5, 1.0, 1.5, 2.0, 3.0, 5.0]
k: [1, 2, 3, 5]

layers: 0
embedding: 300
width: 300
dropout: 0.0
head_hidden: 300
adversary_layers: 1
adversary_activation: tanh
adversary_dropout: 0.2
adversary_reduction: sum
schedule: joint
optimizer: momentum
weight_decay: 0.0
lr: 0.01
adversary_lr_ratio: 1.0
lr_decay: none
batch_size: 32
min_epoch_steps: 1
epochs: 100
patience: 100

baselines:
  no adversary: {k: 0}
  single adversary: {k: 1, capacity: 300, lambda_adv: 1.0}
  ensemble: {k: 5, capacity: 300, lambda_adv: 1.0}
