# For tables: the four knobs on a narrow h over the boosted trees' estimates, which is then cut into levels.
capacity: {low: 16, high: 64, log: true, when: "k > 0"}
lambda_adv: {low: 0.01, high: 30.0, log: true, when: "k > 0"}
k: {low: 0, high: 3}
lambda_diff: {low: 1.0e-3, high: 1.0, log: true, when: "k > 1"}
lambda_mmd: {low: 0.003, high: 1000.0, log: true}
adversary_sees_label: [false, true]
reweight: [none, independence]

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

baselines:
  no adversary: {k: 0}
  boosted trees: {k: 0, model: trees}
  trees under equalised odds: {k: 0, model: trees, rule_gap: 0.01}
  trees under parity: {k: 0, model: trees, rule_dp_gap: 0.01}

# The strong end within labels, and a ladder over all rows from almost no removal to parity.
starts:
  - &within {capacity: 32, k: 1, lambda_adv: 0.7, lambda_mmd: 15.0, adversary_sees_label: true, reweight: independence}
  - &overall {<<: *within, lambda_adv: 0.5, lambda_mmd: 120.0, adversary_sees_label: false, reweight: none}
  - {<<: *overall, lambda_adv: 0.3, lambda_mmd: 2.0}
  - {<<: *within, lambda_adv: 0.1, lambda_mmd: 0.2}
