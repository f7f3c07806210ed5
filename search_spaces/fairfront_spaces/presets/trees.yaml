# For tables: the four knobs on a narrow h over the boosted trees' estimates, which is then cut into levels.
capacity: {low: 16, high: 64, log: true}
lambda_adv: {low: 0.1, high: 5.0, log: true}
k: {low: 1, high: 3}
lambda_diff: {low: 1.0e-3, high: 1.0, log: true, when: "k > 1"}

lambda_mmd: {low: 0.1, high: 30.0, log: true}
adversary_sees_label: [false, true]
levels: [2, 4, 8]

# Held where h is cut into levels, so that the baselines stay the standard model.
table_encoder: {value: trees, when: "levels > 0"}
teacher: {value: true, when: "levels > 0"}
width: {value: 1, when: "levels > 0"}
normalization: {value: batch, when: "levels > 0"}
hidden: {value: 64, when: "levels > 0"}
dropout: {value: 0.0, when: "levels > 0"}
lr: {value: 3.0e-3, when: "levels > 0"}
weight_decay: {value: 0.1, when: "levels > 0"}
warmup: {value: 0.3, when: "levels > 0"}
adversary_lr_ratio: {value: 5.0, when: "levels > 0"}
min_epoch_steps: {value: 40, when: "levels > 0"}

starts:
  - &start {capacity: 32, lambda_adv: 2.0, k: 1, lambda_mmd: 10.0, adversary_sees_label: true, levels: 8}
  - {<<: *start, adversary_sees_label: false}
