"""Objects that keep their state outside Python, as plain data and back.

Each is known by its class's name, so that saving imports no library that the model does not use.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from radmil.core.errors import needs_extra

_LOSSES: tuple[str, ...] = (
    "HalfSquaredError",
    "AbsoluteError",
    "HalfBinomialLoss",
    "ExponentialLoss",
)
_LOSSES += ("HalfPoissonLoss", "HalfGammaLoss", "HalfMultinomialLoss")


class Converter(NamedTuple):
    """`rebuild(*take_apart(thing))` gives the thing again. Both are part of the file format."""

    classes: tuple[str, ...]
    take_apart: Callable[[Any], list[Any]]
    rebuild: Callable[..., Any]


def converter_name(value: Any) -> str | None:
    kind = type(value)
    return _NAMES.get(f"{kind.__module__.partition('.')[0]}.{kind.__name__}")


def _fields_of(nodes: np.ndarray) -> dict[str, np.ndarray]:
    return {name: nodes[name] for name in nodes.dtype.names or ()}


def _nodes_from(fields: dict[str, np.ndarray], dtype: np.dtype) -> np.ndarray:
    """By field name, since scikit-learn adds fields to its nodes now and then."""
    nodes = np.zeros(len(fields["left_child" if "left_child" in fields else "left"]), dtype)
    for name in fields.keys() & set(dtype.names or ()):
        nodes[name] = fields[name]
    return nodes


def _require_tree(is_leaf: np.ndarray, *children: np.ndarray) -> None:
    """Compiled code follows these indices unchecked: they must lead down, and stay inside."""
    parents = np.flatnonzero(~is_leaf)
    if not len(is_leaf) or not all(
        ((child[parents] > parents) & (child[parents] < len(is_leaf))).all() for child in children
    ):
        raise ValueError("a tree's nodes do not form a tree")


def _tree_parts(tree: Any) -> list[Any]:
    state = tree.__getstate__()
    shape = [tree.n_features, np.array(tree.n_classes), tree.n_outputs]
    return [shape, tree.max_depth, _fields_of(state["nodes"]), state["values"]]


def _tree(shape: list[Any], depth: int, fields: dict[str, np.ndarray], values: np.ndarray) -> Any:
    from sklearn.tree._tree import NODE_DTYPE, Tree

    features, classes, outputs = shape
    nodes = _nodes_from(fields, NODE_DTYPE)
    is_leaf = nodes["left_child"] == -1
    _require_tree(is_leaf, nodes["left_child"], nodes["right_child"])
    used = nodes["feature"][~is_leaf]
    if ((used < 0) | (used >= features)).any() or classes.shape != (outputs,):
        raise ValueError("a tree uses a feature that does not exist")
    tree = Tree(features, classes.astype(np.intp), outputs)
    state = {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    tree.__setstate__(state)
    return tree


def _boosted_tree(fields: dict[str, np.ndarray], *bitsets: np.ndarray) -> Any:
    from sklearn.ensemble._hist_gradient_boosting import common, predictor

    nodes = _nodes_from(fields, common.PREDICTOR_RECORD_DTYPE)
    _require_tree(nodes["is_leaf"].astype(bool), nodes["left"], nodes["right"])
    return predictor.TreePredictor(nodes, *bitsets)


def _loss(name: str, classes: int | None) -> Any:
    from sklearn._loss import loss

    kind = getattr(loss, _LOSSES[_LOSSES.index(name)])
    return kind(n_classes=classes) if name == "HalfMultinomialLoss" else kind()


def _lightgbm(text: str, best_iteration: int) -> Any:
    import lightgbm

    booster = lightgbm.Booster(model_str=text)
    booster.best_iteration = best_iteration
    return booster


def _xgboost(model: np.ndarray) -> Any:
    with needs_extra("xgboost"):
        import xgboost
    return xgboost.Booster(model_file=bytearray(model))


def _tensor_parts(tensor: Any) -> list[Any]:
    is_brain_float = str(tensor.dtype) == "torch.bfloat16"  # NumPy has no such type
    return [(tensor.float() if is_brain_float else tensor).numpy(force=True), is_brain_float]


def _tensor(values: np.ndarray, is_brain_float: bool) -> Any:
    with needs_extra("deep"):
        import torch
    return torch.from_numpy(values).bfloat16() if is_brain_float else torch.from_numpy(values)


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


def _generator(state: dict[str, Any]) -> np.random.Generator:
    generator = np.random.default_rng(0)
    generator.bit_generator.state = state
    return generator


def _sparse(name: str, *parts: Any) -> Any:
    from scipy import sparse

    kind = sparse.csr_array if name.endswith("array") else sparse.csr_matrix
    matrix = kind(parts[:3], shape=parts[3])
    matrix.check_format(full_check=True)
    return matrix


def _sparse_parts(matrix: Any) -> list[Any]:
    rows = matrix.tocsr()
    return [type(matrix).__name__, rows.data, rows.indices, rows.indptr, rows.shape]


CONVERTERS = {
    "tree": Converter(("sklearn.Tree",), _tree_parts, _tree),
    "boosted_tree": Converter(
        ("sklearn.TreePredictor",),
        lambda t: [_fields_of(t.nodes), t.binned_left_cat_bitsets, t.raw_left_cat_bitsets],
        _boosted_tree,
    ),
    "loss": Converter(
        tuple(f"sklearn.{name}" for name in _LOSSES),
        lambda loss: [type(loss).__name__, loss.n_classes],
        _loss,
    ),
    "lightgbm": Converter(
        ("lightgbm.Booster",),
        lambda booster: [booster.model_to_string(num_iteration=-1), booster.best_iteration],
        _lightgbm,
    ),
    "xgboost": Converter(
        ("xgboost.Booster",), lambda b: [np.frombuffer(b.save_raw("ubj"), np.uint8)], _xgboost
    ),
    "tensor": Converter(("torch.Tensor", "torch.Parameter"), _tensor_parts, _tensor),
    "random_state": Converter(("numpy.RandomState",), lambda r: [r.get_state()], _random_state),
    "generator": Converter(("numpy.Generator",), lambda r: [r.bit_generator.state], _generator),
    "masked": Converter(
        ("numpy.MaskedArray",),
        lambda array: [array.data, np.ma.getmaskarray(array)],
        lambda values, mask: np.ma.MaskedArray(values, mask),
    ),
    "sparse": Converter(
        tuple(f"scipy.{a}_{b}" for a in ("csr", "csc", "dia") for b in ("matrix", "array")),
        _sparse_parts,
        _sparse,
    ),
    "bunch": Converter(("sklearn.Bunch",), lambda bunch: [dict(bunch)], lambda d: Bunch(**d)),
    "ordered": Converter(("collections.OrderedDict",), lambda items: [dict(items)], OrderedDict),
    "slice": Converter(("builtins.slice",), lambda s: [s.start, s.stop, s.step], slice),
    "range": Converter(("builtins.range",), lambda r: [r.start, r.stop, r.step], range),
    "set": Converter(("builtins.set", "builtins.frozenset"), list, lambda *items: set(items)),
    "index": Converter(
        ("pandas.Index", "pandas.RangeIndex"),
        lambda index: [index.to_numpy(), index.name],
        lambda labels, name: pd.Index(labels, name=name),
    ),
    "series": Converter(
        ("pandas.Series",),
        lambda series: [series.to_numpy(), series.index, series.name],
        lambda values, index, name: pd.Series(values, index, name=name),
    ),
    "table": Converter(
        ("pandas.DataFrame",),
        lambda table: [{name: table[name].to_numpy() for name in table}, table.index],
        lambda columns, index: pd.DataFrame(columns, index),
    ),
}
_NAMES = {kind: name for name, converter in CONVERTERS.items() for kind in converter.classes}
