# For a study with no label: the four knobs of the rounds' adversaries, the rank and the number of rounds.
capacity: {low: 24, high: 64, log: true}
lambda_adv: {low: 0.5, high: 1.2, log: true}
k: {low: 1, high: 3}
lambda_diff: {low: 1.0e-3, high: 1.0, log: true, when: "k > 1"}
rounds: {low: 3, high: 32, log: true}
rounds_power: {low: 0.7, high: 2.0}
rounds_floor: {low: 0.0, high: 1.0}
rounds_drop: {low: 1, high: 6}
transports: {low: 1, high: 4}
transport_shrinkage: {low: 0.003, high: 0.5, log: true}
# A study scales each rank to its own vectors. These are for a width of 384.
rank: {low: 192, high: 384, log: true}

model: input
eraser: rounds

baselines:
  no adversary: {k: 0, eraser: none}
  LEACE: {k: 0, eraser: leace}
  principal components and LEACE: {k: 0, eraser: leace, rank: 192}

starts:
  - &middle
    capacity: 48
    k: 1
    lambda_adv: 1.0
    lambda_diff: 0.01
    rounds: 20
    rounds_power: 1.0
    rounds_floor: 0.0
    rounds_drop: 1
    transports: 2
    transport_shrinkage: 0.003
    rank: 320
  - {<<: *middle, rounds: 24, rounds_power: 1.5, rounds_floor: 1.0, rounds_drop: 3, transports: 3, transport_shrinkage: 0.2}
  - {<<: *middle, rounds: 16, rounds_power: 1.5, rounds_floor: 0.6, rounds_drop: 3, transports: 3, k: 2}
  - {<<: *middle, rounds: 6, transports: 1, transport_shrinkage: 0.1, rank: 384}
