"""One setting of an eraser, fitted in the caller's process, as a scikit-learn transformer."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fairfront_train.datasets.arrays import given_groups
from fairfront_train.errors import warn_or_refuse
from fairfront_train.methods.base import Context
from fairfront_train.methods.rounds import Rounds
from fairfront_train.models.network import CHUNK_ROWS
from fairfront_train.nn.modes import seeded
from fairfront_train.serving.estimator import plain
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import FULL_SHARE, adversary_weights


class FairFrontEraser(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A transformer that hides the group in vectors, and keeps their shape and coordinates.

    It does not know how much is left: `fairfront.audit`, given the `inputs` too, measures that.

    Parameters
    ----------
    eraser : {"rounds", "transport", "leace", "inlp"}, default "rounds"
        The method.
    rank, rounds, rounds_power, rounds_floor, rounds_drop, transports, transport_shrinkage
        The eraser's settings, as in a study's search space.
    capacity, k, lambda_adv, lambda_diff
        Those of each round's adversaries.
    device : str, default "cpu"
        The torch device to fit on. The fitted eraser is on the CPU.
    random_state : int, RandomState or None, default 0
        Decides the adversaries' weights and batches.

    Attributes
    ----------
    groups_ : list of str
        The groups that it hides. It is empty without `sensitive_features`.

    Examples
    --------
    >>> eraser = fairfront.FairFrontEraser(rounds=24).fit(X, sensitive_features=s)
    >>> eraser.transform(X_new)
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}

    def __init__(
        self,
        *,
        eraser: str = Rounds.name,
        rank: int = Rounds.rank,
        rounds: int = Rounds.rounds,
        rounds_power: float = Rounds.rounds_power,
        rounds_floor: float = Rounds.rounds_floor,
        rounds_drop: int = Rounds.rounds_drop,
        transports: int = Rounds.transports,
        transport_shrinkage: float = Rounds.transport_shrinkage,
        capacity: int = Rounds.capacity,
        k: int = Rounds.k,
        lambda_adv: float = Rounds.lambda_adv,
        lambda_diff: float = Rounds.lambda_diff,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.eraser, self.rank, self.rounds, self.rounds_power = eraser, rank, rounds, rounds_power
        self.rounds_drop = rounds_drop
        self.transports, self.transport_shrinkage = transports, transport_shrinkage
        self.capacity, self.k, self.lambda_adv, self.lambda_diff = capacity, k, lambda_adv, lambda_diff
        self.rounds_floor, self.device, self.random_state = rounds_floor, device, random_state

    def fit(self, X: ArrayLike, y: object = None, *, sensitive_features: ArrayLike | None = None) -> Self:
        """Fit the eraser.

        Parameters
        ----------
        X : array or DataFrame of shape (rows, width)
            The vectors.
        y : object, optional
            It is not read, so a `Pipeline` never erases its own label.
        sensitive_features : array, Series or DataFrame, optional
            Each row's group, which may be missing. The groups of several columns are their intersection.

        Returns
        -------
        FairFrontEraser
            This transformer, fitted.

        Examples
        --------
        >>> fairfront.FairFrontEraser(rank=256).fit(X, sensitive_features=s)
        """
        values: dict[str, Any] = {name: plain(value) for name, value in self.get_params().items()}
        device, state = torch.device(values.pop("device")), values.pop("random_state")
        eraser, x = TrainSettings(**values).chosen_eraser, validate_data(self, X, dtype=np.float32)
        check_consistent_length(x, sensitive_features)
        self.groups_: list[str] = []
        self._module: torch.nn.Module = torch.nn.Identity()
        if sensitive_features is None:
            doubt = "`fit` got no `sensitive_features`, so it erases nothing. Pass each row's group."
            warn_or_refuse([doubt], strict=False)
        elif eraser is not None:
            codes, self.groups_ = given_groups(pd.DataFrame(sensitive_features))
            weights = adversary_weights(codes, np.ones(len(x)), FULL_SHARE).astype(np.float32)
            h, groups, shares = (torch.tensor(own, device=device) for own in (x, codes, weights))
            seed = state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1)
            with seeded(int(seed), device), torch.no_grad():
                module = eraser.fit(h, 0 * groups, groups, Context(shares, 1, len(self.groups_), False))
            # In float64, a row's result does not depend on its batch as far as scikit-learn can see.
            self._module = module.cpu().double()
        return self

    @torch.no_grad()
    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Erase the group from each row.

        Parameters
        ----------
        X : array or DataFrame of shape (rows, width)
            The vectors. Their groups are not needed.

        Returns
        -------
        ndarray of shape (rows, width)
            Vectors that can take the place of X.

        Examples
        --------
        >>> fairfront.FairFrontEraser().fit(X, sensitive_features=s).transform(X_new)
        """
        check_is_fitted(self)
        x = torch.tensor(np.ascontiguousarray(validate_data(self, X, dtype=np.float64, reset=False)))
        return torch.cat([self._module(chunk) for chunk in x.split(CHUNK_ROWS)]).numpy()
