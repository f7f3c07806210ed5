"""The figures that the papers print, by the row and column of our tables."""

from fairfront.reproduction.tables import Published

Figures = dict[str, dict[str, Published]]

_HAN_COLUMNS = ("accuracy", "tpr_gap", "tnr_gap", "leakage_linear", "leakage_output_linear")
_HAN_TABLE_1 = {
    "Random": ("50.00±0.00", "0.00±0.00", "0.00±0.00"),
    "Fixed Encoder": ("61.44±0.00", "0.52±0.00", "17.97±0.00", "92.07±0.00", "86.93±0.00"),
    "Standard": ("71.59±0.05", "31.81±0.29", "48.41±0.27", "85.56±0.20", "70.09±0.19"),
    "INLP": ("68.54±1.05", "25.13±2.31", "40.70±5.02", "66.64±0.87", "66.19±0.79"),
    "Adv Single Discriminator": ("74.25±0.39", "13.01±3.83", "28.55±3.60", "84.33±0.98", "61.48±2.17"),
    "Adv Ensemble": ("74.08±0.99", "12.04±3.50", "31.76±3.19", "85.31±0.51", "63.23±3.62"),
    "Differentiated Adv Ensemble": ("74.52±0.28", "8.42±1.84", "24.74±2.07", "84.52±0.50", "61.09±2.32"),
}
HAN: Figures = {
    method: {column: Published(*cell.split("±")) for column, cell in zip(_HAN_COLUMNS, cells, strict=False)}
    for method, cells in _HAN_TABLE_1.items()
}

# Sentiment and race: what the running text and Table 6 state.
_ELAZAR = {
    "no adversary": {"accuracy": "67.5", "attacker": "64.5"},
    "single adversary": {"attacker": "56.0", "adversary_accuracy": "49.0"},
    "2 adversaries": {"attacker": "57.4"},
    "5 adversaries": {"accuracy": "63.8", "attacker": "54.8"},
    "attribute": {"accuracy": "83.9"},
    "guarded embeddings": {"accuracy": "65.4", "attacker": "67.8"},
    "guarded RNN": {"accuracy": "60.9", "attacker": "59.3"},
    "unseen": {"attacker": "59.7"},
}
ELAZAR: Figures = {
    row: {column: Published(figure) for column, figure in cells.items()} for row, cells in _ELAZAR.items()
}
ELAZAR_CONSISTENT = "The paper found 946 consistent examples among 10,000, and 776 of them right."
