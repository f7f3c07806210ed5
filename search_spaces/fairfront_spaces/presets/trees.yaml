# For tables: the four knobs on a narrow h over the boosted trees' estimates, which is then cut into levels.
capacity: {low: 16, high: 64, log: true}
lambda_adv: {low: 0.1, high: 5.0, log: true}
k: {low: 1, high: 3}
lambda_diff: {low: 1.0e-3, high: 1.0, log: true, when: "k > 1"}
lambda_mmd: {low: 0.3, high: 30.0, log: true}
adversary_sees_label: [false, true]

# A choice, even of one, is left at its default in the baselines, which so stay the standard model.
table_encoder: [trees]
teacher: {value: true, when: &searched "table_encoder != none"}
width: {value: 1, when: *searched}
levels: {value: 8, when: *searched}
normalization: {value: batch, when: *searched}
hidden: {value: 64, when: *searched}
dropout: {value: 0.0, when: *searched}
lr: {value: 3.0e-3, when: *searched}
weight_decay: {value: 0.1, when: *searched}
warmup: {value: 0.3, when: *searched}
adversary_lr_ratio: {value: 5.0, when: *searched}
min_epoch_steps: {value: 40, when: *searched}

# Two ladders of strength, within labels and over all rows, in an order that spreads a short study out.
starts:
  - &within {capacity: 32, k: 1, lambda_adv: 0.7, lambda_mmd: 3.0, adversary_sees_label: true}
  - &overall {<<: *within, lambda_adv: 2.0, lambda_mmd: 10.0, adversary_sees_label: false}
  - {<<: *overall, lambda_adv: 0.3, lambda_mmd: 1.0}
  - {<<: *within, lambda_adv: 2.0, lambda_mmd: 10.0}
  - {<<: *overall, lambda_adv: 1.0, lambda_mmd: 4.0}
  - {<<: *within, lambda_adv: 0.3, lambda_mmd: 1.0}
  - {<<: *overall, lambda_adv: 0.6, lambda_mmd: 2.0}
  - {<<: *within, lambda_adv: 4.0, lambda_mmd: 30.0}
  - {<<: *overall, lambda_adv: 1.5, lambda_mmd: 6.0, k: 3, lambda_diff: 0.1}
  - {<<: *within, lambda_adv: 1.2, lambda_mmd: 5.0, k: 3, lambda_diff: 0.1}
