# The four knobs, and the settings that take the attribute out of h.
capacity: {low: 16, high: 128, log: true}
lambda_adv: {low: 0.1, high: 10.0, log: true}
k: {low: 1, high: 5}
lambda_diff: {low: 1.0e-3, high: 1.0e+2, log: true, when: "k > 1"}
width: {low: 1, high: 32, log: true}
normalization: [batch, whiten]
reweight: [none, independence]
adversary_sees_label: [false, true]
baselines:
  no adversary: {k: 0}
  single adversary: {k: 1, lambda_adv: 1.0}
  ensemble: {k: 3, lambda_adv: 1.0, lambda_diff: 0.0}
  diverse ensemble: {k: 3, lambda_adv: 1.0, lambda_diff: 0.1}
