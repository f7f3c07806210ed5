# For an h that is also of use for other tasks: its width is searched, with the settings that clean a wide h.
capacity: {low: 16, high: 64, log: true}
lambda_adv: {low: 0.1, high: 10.0, log: true}
k: {low: 1, high: 3}
lambda_diff: {low: 1.0e-3, high: 1.0, log: true, when: "k > 1"}

width: {low: 1, high: 32, log: true}
normalization: [batch, whiten]
rounding: {choices: [0.0, 1.0], when: "width > 2"}
eraser: {choices: [none, leace], when: "width > 2"}
lambda_mmd: {low: 0.5, high: 200.0, log: true}
adversary_sees_label: [false, true]
reweight: [none, independence, balance]
input_dropout: {low: 0.0, high: 0.8}
lr: {low: 2.0e-3, high: 1.0e-2, log: true}

# Held for the normalised models only, so that the baselines stay the standard model.
hidden: {value: 64, when: "normalization != none"}
dropout: {value: 0.0, when: "normalization != none"}
weight_decay: {value: 0.1, when: "normalization != none"}
warmup: {value: 0.3, when: "normalization != none"}
adversary_lr_ratio: {value: 5.0, when: "normalization != none"}
min_epoch_steps: {value: 40, when: "normalization != none"}

baselines:
  no adversary: {k: 0}
  single adversary: {k: 1, lambda_adv: 1.0}
  ensemble: {k: 3, lambda_adv: 1.0, lambda_diff: 0.0}
  diverse ensemble: {k: 3, lambda_adv: 1.0, lambda_diff: 0.1}

starts:
  # Many rows: hide the attribute among all rows; within each label; and gently.
  - &plenty
    capacity: 32
    lambda_adv: 2.0
    k: 1
    lambda_diff: 0.01
    width: 1
    normalization: batch
    rounding: 1.0
    eraser: none
    lambda_mmd: 10.0
    adversary_sees_label: false
    reweight: none
    input_dropout: 0.0
    lr: 3.0e-3
  - {<<: *plenty, adversary_sees_label: true}
  - {<<: *plenty, lambda_adv: 0.5, lambda_mmd: 1.0}
  # Few rows of many inputs, whose label and group may be related by the sampling alone.
  - &scarce {<<: *plenty, reweight: independence, input_dropout: 0.7, adversary_sees_label: true}
  - {<<: *scarce, width: 2, normalization: whiten, lambda_mmd: 20.0}
  # A wide h: rounded, for each kind of data; and of full rank.
  - {<<: *plenty, width: 32, lambda_adv: 1.0, lambda_mmd: 70.0, input_dropout: 0.1, lr: 1.0e-2}
  - &wide {<<: *scarce, width: 32, lambda_adv: 3.0, lambda_mmd: 80.0, adversary_sees_label: false}
  - {<<: *wide, normalization: whiten, rounding: 0.0, eraser: leace}
