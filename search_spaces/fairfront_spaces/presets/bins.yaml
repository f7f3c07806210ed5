# As `trees`, for a model that must not estimate the attribute. The trees only teach it, and are not shipped.
extends: trees
table_encoder: [bins]
