# For a study with no label: the four knobs of the rounds' adversaries, the rank and the number of rounds.
capacity: {low: 24, high: 64, log: true}
lambda_adv: {low: 0.5, high: 1.2, log: true}
k: {low: 1, high: 3}
lambda_diff: {low: 1.0e-3, high: 1.0, log: true, when: "k > 1"}
rounds: {low: 4, high: 24, log: true}
rounds_power: {low: 0.4, high: 1.6}
rounds_floor: {low: 0.0, high: 1.0}
rounds_drop: {low: 1, high: 4}
rounds_coarsening: {low: 0.0, high: 0.2}
transports: {low: 2, high: 4}
transport_shrinkage: {low: 0.003, high: 0.5, log: true}
# A study scales each rank to its own vectors. These are for a width of 384.
rank: {low: 256, high: 384, log: true}

model: input
eraser: rounds

baselines:
  no adversary: {k: 0, eraser: none}
  LEACE: {k: 0, eraser: leace}
  principal components and LEACE: {k: 0, eraser: leace, rank: 192}

# Light and heavy rounding, long steps for a strong signal, and no rounding at all.
starts:
  - &light
    capacity: 40
    k: 2
    lambda_adv: 0.9
    lambda_diff: 0.001
    rounds: 14
    rounds_power: 0.8
    rounds_floor: 0.55
    rounds_drop: 1
    rounds_coarsening: 0.065
    transports: 2
    transport_shrinkage: 0.005
    rank: 360
  - {<<: *light, rounds: 20, lambda_adv: 0.75, rounds_floor: 0.7, rounds_coarsening: 0.125, transports: 3}
  - {<<: *light, k: 1, lambda_adv: 1.0, rounds: 24, rounds_power: 1.0, rounds_floor: 1.0, rounds_drop: 2, rounds_coarsening: 0.04, transport_shrinkage: 0.2}
  - {<<: *light, rounds: 8, lambda_adv: 1.0, rounds_floor: 0.0, rounds_coarsening: 0.0}
