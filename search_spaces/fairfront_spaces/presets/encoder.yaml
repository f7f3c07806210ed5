# For a study with no label: the four knobs of the rounds' adversaries, the rank and the number of rounds.
capacity: {low: 24, high: 64, log: true}
lambda_adv: {low: 0.6, high: 1.3, log: true}
k: {low: 1, high: 3}
lambda_diff: {low: 1.0e-3, high: 1.0, log: true, when: "k > 1"}
rounds: {low: 6, high: 36, log: true}
rounds_power: {low: 0.4, high: 1.3}
rounds_floor: {low: 0.0, high: 1.0}
rounds_drop: {low: 1, high: 24, log: true}
transports: {low: 1, high: 2}
transport_shrinkage: {low: 0.02, high: 1.0, log: true}
# A study scales each rank to its own vectors. These are for a width of 384.
rank: {low: 256, high: 384, log: true}

model: input
eraser: rounds

baselines:
  no adversary: {k: 0, eraser: none}
  LEACE: {k: 0, eraser: leace}
  principal components and LEACE: {k: 0, eraser: leace, rank: 192}

# A middle way; many rounds; many directions dropped, for a strong signal; and a gentle one.
starts:
  - &middle
    capacity: 48
    k: 2
    lambda_adv: 1.0
    lambda_diff: 0.001
    rounds: 24
    rounds_power: 0.8
    rounds_floor: 1.0
    rounds_drop: 2
    transports: 1
    transport_shrinkage: 0.2
    rank: 360
  - {<<: *middle, capacity: 64, rounds: 36, lambda_adv: 1.1, rounds_drop: 4}
  - {<<: *middle, rounds_power: 1.0, rounds_drop: 12}
  - {<<: *middle, rounds: 8, rounds_floor: 0.0, rounds_drop: 1, rounds_power: 0.5, transport_shrinkage: 0.55, rank: 384}
