# As `trees`, for a model that must not estimate the attribute. The trees only teach it, and are not shipped.
extends: trees
table_encoder: [bins]
baselines:
  no adversary: {k: 0}
  boosted trees: {k: 0, model: trees}
