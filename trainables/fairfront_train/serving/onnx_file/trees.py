"""The boosted trees' estimates, as `trees/boosting.py` computes them with LightGBM."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np
from onnx import numpy_helper

from fairfront_train.baselines.boosting import Trees
from fairfront_train.serving.onnx_file.columns import Inputs
from fairfront_train.serving.onnx_file.graph import ML, Graph

_MODES = {"<=": 0, "==": 6}
"""ONNX's BRANCH_LEQ and BRANCH_MEMBER, by LightGBM's names."""
_TENSORS = {
    "nodes_modes": np.uint8,
    "nodes_splits": np.float64,
    "membership_values": np.float64,
    "leaf_weights": np.float64,
}


def estimates(op: Graph, inputs: Inputs, folds: Sequence[Trees]) -> str:
    """No number is missing here, and an unseen category is in no split's set, as LightGBM's NaN is not."""
    numbers, classes = folds[0].table.numbers, folds[0].classes
    columns = [op("Gather", inputs.features, numbers, axis=1)] if numbers else []
    x = op.join([*columns, *(op.cast(slots, np.float64) for slots in inputs.slots)])
    # The rows are repeated for each label, so that the file holds the group's trees once.
    given = op("Concat", *(op("Pad", x, [0, 0, 0, 1], float(label)) for label in range(classes)), axis=0)
    by_fold = []
    for fold in folds:
        by_label = []
        if fold.group_model:
            groups = _probabilities(op, given, fold.group_model)
            by_label = op.several(classes, "Split", groups, axis=0, num_outputs=classes)
        own = _probabilities(op, x, fold.label_model) if classes > 1 else _scores(op, x, fold.label_model)[0]
        by_fold.append(op.single(op.join([own, *by_label])))
    return op.single(op("Div", op("Sum", *by_fold), float(len(folds))))


def _scores(op: Graph, x: str, text: str) -> tuple[str, int]:
    """With the number of them for each row."""
    model = lightgbm.Booster(model_str=text).dump_model()
    targets = model["num_tree_per_iteration"]
    return op(
        "TreeEnsemble", x, domain=ML, n_targets=targets, **_ensemble(model["tree_info"], targets)
    ), targets


def _probabilities(op: Graph, x: str, text: str) -> str:
    scores, targets = _scores(op, x, text)
    # Of two classes, the trees give the log-odds of the second.
    return op("Softmax", op("Pad", scores, [0, 1, 0, 0]) if targets == 1 else scores, axis=1)


def _ensemble(trees: list[dict[str, Any]], targets: int) -> dict[str, Any]:
    lists = defaultdict[str, list[Any]](list)

    def add(node: dict[str, Any], target: int) -> int:
        if "leaf_value" in node:
            lists["leaf_targetids"].append(target)
            lists["leaf_weights"].append(node["leaf_value"])
            return len(lists["leaf_weights"]) - 1
        position, is_set = len(lists["nodes_modes"]), node["decision_type"] == "=="
        lists["nodes_modes"].append(_MODES[node["decision_type"]])
        lists["nodes_featureids"].append(node["split_feature"])
        lists["nodes_splits"].append(0 if is_set else node["threshold"])
        if is_set:
            lists["membership_values"] += [*map(int, str(node["threshold"]).split("||")), np.nan]
        children = {"true": node["left_child"], "false": node["right_child"]}
        for branch, child in children.items():
            lists[f"nodes_{branch}leafs"].append(int("leaf_value" in child))
            lists[f"nodes_{branch}nodeids"].append(None)
        # Before 1.24, onnxruntime takes a root for a leaf if its leaf and its branch have the same number.
        # A leaf that comes after the branch's own leaves always has the higher one.
        for branch in sorted(children, key=lambda branch: "leaf_value" in children[branch]):
            lists[f"nodes_{branch}nodeids"][position] = add(children[branch], target)
        return position

    for number, tree in enumerate(trees):
        if "leaf_value" in (root := tree["tree_structure"]):
            # ONNX has no tree of one leaf.
            split = {"decision_type": "<=", "split_feature": 0, "threshold": 0}
            root = split | {"left_child": root, "right_child": root}
        lists["tree_roots"].append(add(root, number % targets))
    return {
        name: numpy_helper.from_array(np.array(values, _TENSORS[name])) if name in _TENSORS else values
        for name, values in lists.items()
    }
