# Han, Baldwin and Cohn (2021): two tanh layers on fixed vectors, and the ranges that they swept.
lambda_adv: {low: 1.0e-2, high: 1.0e+2, log: true}
k: [1, 3, 5, 8]
lambda_diff: {low: 1.0e-4, high: 1.0e+4, log: true, when: "k > 1"}

layers: 2
hidden: 300
width: 300
activation: tanh
dropout: 0.0
capacity: 256
adversary_layers: 2
adversary_activation: first_only
adversary_reduction: mean
difference_form: normalized
schedule: nested
adversary_epochs: 100
adversary_patience: 5
optimizer: adamw
weight_decay: 0.0
lr: 3.0e-5
adversary_lr_ratio: 0.1
lr_decay: none
batch_size: 1024
min_epoch_steps: 1
epochs: 60
keep: best
patience: 60

baselines:
  no adversary: {k: 0}
  random: {model: random, k: 0}
  fixed encoder: {layers: 0, k: 0, lr: 1.0e-3}
  INLP: {k: 0, eraser: inlp, inlp_iterations: 300, adversary_sees_label: true}
  LEACE: {k: 0, eraser: leace}
  single adversary: {k: 1, lambda_adv: 0.8}
  ensemble: {k: 3, lambda_adv: 0.8, lambda_diff: 0.0}
  diverse ensemble: {k: 3, lambda_adv: 0.8, lambda_diff: 5011.872}
