# For vectors and text: the four knobs on a narrow h, which is then cut into levels.
capacity: {low: 16, high: 64, log: true, when: "k > 0"}
lambda_adv: {low: 0.01, high: 30.0, log: true, when: "k > 0"}
k: {low: 0, high: 3}
lambda_diff: {low: 1.0e-3, high: 1.0, log: true, when: "k > 1"}
lambda_mmd: {low: 0.003, high: 1000.0, log: true}
adversary_sees_label: [false, true]
reweight: [none, independence]
input_dropout: {low: 0.0, high: 0.8}

# A choice, even of one, is left at its default in the baselines, which so stay the standard model.
normalization: [batch]
width: {value: 1, when: &searched "normalization != none"}
levels: {value: 8, when: *searched}
hidden: {value: 64, when: *searched}
dropout: {value: 0.0, when: *searched}
lr: {value: 3.0e-3, when: *searched}
weight_decay: {value: 0.1, when: *searched}
warmup: {value: 0.3, when: *searched}
adversary_lr_ratio: {value: 5.0, when: *searched}
min_epoch_steps: {value: 40, when: *searched}

baselines:
  no adversary: {k: 0}
  logistic regression: {k: 0, model: logistic}
  reweighted logistic regression: {k: 0, model: logistic, reweight: independence}
  logistic regression after LEACE: {k: 0, model: logistic, reweight: independence, eraser: leace}

# Few rows of many inputs need input dropout, and many rows do not.
starts:
  - &scarce
    {capacity: 32, k: 1, lambda_adv: 1.0, lambda_mmd: 20.0, adversary_sees_label: true, reweight: independence, input_dropout: 0.6}
  - {<<: *scarce, reweight: none, input_dropout: 0.1}
  - {<<: *scarce, lambda_adv: 0.5, lambda_mmd: 150.0, adversary_sees_label: false, input_dropout: 0.4}
  - {<<: *scarce, lambda_adv: 0.3, lambda_mmd: 0.5, adversary_sees_label: false}
