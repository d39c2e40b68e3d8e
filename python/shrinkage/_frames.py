"""From a pandas or Polars frame to a design, and the same again for new rows."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._designs import Blocks, Dense, Design
from ._terms import MOST_NOMINAL_LEVELS, Nominal, Numeric, Ordinal, Term, Unpenalized
from ._values import Floats, Indices, as_floats

MISSING = "(missing)"


def is_frame(x: Any) -> bool:
    modules = (sys.modules.get(name) for name in ("pandas", "polars"))
    return any(module is not None and isinstance(x, module.DataFrame) for module in modules)


def _wrap(frame: Any) -> Any:
    import narwhals

    return narwhals.from_native(frame, eager_only=True)


@dataclass(frozen=True, eq=False)
class Column:
    """One column of the training frame.

    A factor has `levels`, as text, with None last if values were missing. A binned number also has the `cuts` that
    end all bands but the last. `weights` is the total weight of each level, or of all rows for a plain number.
    """

    name: Hashable
    term: Term
    levels: tuple[str | None, ...] | None
    cuts: Floats | None
    weights: Floats

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels)

    @property
    def labels(self) -> list[str]:
        return [""] if self.levels is None else [MISSING if level is None else level for level in self.levels]

    def weighed(self, block: NDArray[Any], weights: Floats) -> Column:
        totals = [weights.sum()] if self.levels is None else np.bincount(block, weights, self.width)
        return replace(self, weights=np.asarray(totals, np.float64))

    def base(self, effects: Floats) -> int:
        """The heaviest level of the merged group with the most weight."""
        groups = np.unique(effects, return_inverse=True)[1]
        # Ties in weight go to the lowest effect, which no renaming or reordering of the levels can change.
        return int(np.argmax(np.where(groups == np.bincount(groups, self.weights).argmax(), self.weights, -1)))

    def base_effects(self, effects: Floats) -> Floats:
        """The effect of the base, from a vector of effects or a matrix of levels by points."""
        return np.apply_along_axis(lambda point: point[self.base(point)], 0, effects)

    def encode(self, series: Any, unseen: str) -> NDArray[Any]:
        if self.levels is None or self.cuts is not None:
            values = _numbers(series)
            return values if self.cuts is None else _narrow(np.searchsorted(self.cuts, values), self.width)
        codes, found = _factorize(series)
        places = {level: k for k, level in enumerate(self.levels)}
        known = np.array([places.get(_text(value), -1) for value in found], np.intp)
        if unseen == "error" and (known < 0).any():
            k = int(np.argmax(known < 0))
            what = "a missing value" if found[k] is None else f"the level {_text(found[k])!r}"
            raise ValueError(
                f"column {self.name!r} has {what} in row {np.argmax(codes == k)}, which the training data lacked: "
                'pass unseen="base" to give it the effect of the base group'
            )
        return _narrow(known, self.width)[codes]


def _narrow(codes: Indices, width: int) -> NDArray[Any]:
    return codes.astype(np.int16 if width < 2**15 else np.intp)


def _text(value: Any) -> str | None:
    """The form in which levels are matched, so that 7, 7.0 and "7" are one level."""
    if isinstance(value, numbers.Number) and not isinstance(value, bool):
        number: Any = value
        return str(int(number)) if abs(number) < 2**63 and number == int(number) else str(number)
    return None if value is None else str(value)


def _factorize(series: Any) -> tuple[Indices, list[Any]]:
    """Each row's place among the distinct values, which end with None if any is missing."""
    import narwhals

    if series.implementation.is_pandas_like():
        codes, distinct = series.to_native().factorize()
        found = distinct.tolist()
    else:
        if series.dtype in (narwhals.Categorical, narwhals.Enum):
            series = series.cast(narwhals.String)
        series = series.fill_nan(None) if series.dtype.is_float() else series
        found = series.drop_nulls().unique(maintain_order=True).to_list()
        places = (
            series.replace_strict(found, range(len(found)), default=-1, return_dtype=narwhals.Int64) if found else None
        )
        codes = np.full(len(series), -1) if places is None else places.fill_null(-1).to_numpy()
    if (codes < 0).any():
        return np.where(codes < 0, len(found), codes), [*found, None]
    return codes, found


def _numbers(series: Any) -> Floats:
    import narwhals

    name = f"column {series.name!r}"
    if series.dtype.is_numeric() or series.dtype == narwhals.Boolean:
        values = as_floats(series.cast(narwhals.Float64).to_numpy(), name)
    else:
        items = [np.nan if missing else item for item, missing in zip(series.to_list(), series.is_null().to_list())]
        values = as_floats(np.array(items, object), name)
    if not (finite := np.abs(values) <= 1e140).all():
        row = int(np.argmin(finite))
        raise ValueError(f"{name} has {'a missing number' if np.isnan(values[row]) else values[row]} in row {row}")
    return values


def _default_term(series: Any) -> Term:
    import narwhals

    dtype = series.dtype
    if dtype.is_numeric():
        return Numeric()
    if dtype in (narwhals.Categorical, narwhals.Enum):
        return Ordinal() if narwhals.is_ordered_categorical(series) else Nominal()
    if dtype in (narwhals.Object, narwhals.Unknown):
        values = series.drop_nulls().to_list()
        numeric = values and all(isinstance(value, numbers.Number) and not isinstance(value, bool) for value in values)
        return Numeric() if numeric else Nominal()
    if dtype in (narwhals.String, narwhals.Boolean):
        return Nominal()
    raise TypeError(f"column {series.name!r} has the type {dtype}: convert it to numbers or text, or drop it")


def _order(series: Any, found: list[Any], term: Term) -> list[Any]:
    """The distinct values that are present, in the order of the categories, of the numbers, or of their text."""
    import narwhals

    if series.dtype in (narwhals.Categorical, narwhals.Enum) and narwhals.is_ordered_categorical(series):
        present = set(found)
        categories = series.dtype.categories if series.dtype == narwhals.Enum else series.cat.get_categories().to_list()
        return [value for value in categories if value in present]
    try:
        return sorted(found, key=lambda value: float(value) if isinstance(value, str) else value)
    except (TypeError, ValueError):
        if isinstance(term, Ordinal):
            raise ValueError(
                f"column {series.name!r} is Ordinal, but its text has no order: make it an ordered categorical"
            ) from None
        return sorted(found, key=str)


def _learn(series: Any, term: Term, weights: Floats, fused: bool) -> tuple[Column, NDArray[Any]]:
    name, unknown = series.name, np.empty(0)
    if isinstance(term, Numeric) or (isinstance(term, Unpenalized) and isinstance(_default_term(series), Numeric)):
        return Column(name, term, None, None, unknown), _numbers(series)
    if isinstance(term, Ordinal) and term.bins is not None:
        values, used = _numbers(series), weights > 0
        shares = np.linspace(0, 1, min(term.bins, 2 * values.size) + 1)[1:-1]
        cuts = np.unique(np.quantile(values[used], shares, method="inverted_cdf", weights=weights[used]))
        cuts = cuts[cuts < values[used].max()]
        ends = ["-inf", *(f"{cut:.10g}" for cut in cuts), "inf"]
        bands = tuple(f"({low}, {high}{')' if high == 'inf' else ']'}" for low, high in zip(ends, ends[1:]))  # noqa: RUF007
        return Column(name, term, bands, cuts, unknown), _narrow(np.searchsorted(cuts, values), len(bands))
    codes, found = _factorize(series)
    present = [value for value in found if value is not None]
    if fused and isinstance(term, Nominal) and len(present) > MOST_NOMINAL_LEVELS:
        raise ValueError(
            f"column {name!r} has {len(present):,} levels, but Nominal compares all pairs and takes at most "
            f"{MOST_NOMINAL_LEVELS:,}: drop it if it is an identifier, pool its rare levels, or make it Grouped()"
        )
    levels = (*dict.fromkeys(map(_text, _order(series, present, term))), *[None] * (len(found) - len(present)))
    places = {level: k for k, level in enumerate(levels)}
    known = np.array([places[_text(value)] for value in found], np.intp)
    return Column(name, term, levels, None, unknown), _narrow(known, len(levels))[codes]


@dataclass(frozen=True, eq=False)
class Encoding:
    """The columns of a training frame, and the library that it came from."""

    columns: tuple[Column, ...]
    library: str

    @staticmethod
    def learn(x: Any, terms: Mapping[Any, Term] | None, weights: Floats) -> tuple[Encoding, Design]:
        frame = _wrap(x)
        if frame.shape[0] != weights.size or not frame.columns:
            raise ValueError(
                f"y has {weights.size} entries, but x has {frame.shape[0]} rows and {frame.shape[1]} columns"
            )
        for name in (terms or {}).keys() - set(frame.columns):
            raise ValueError(f"terms names the column {name!r}, which x does not have")
        all_series = [frame.get_column(name) for name in frame.columns]
        chosen = [(terms or {}).get(series.name) or _default_term(series) for series in all_series]
        columns, blocks = zip(*(_learn(s, term, weights, terms is not None) for s, term in zip(all_series, chosen)))
        encoding = Encoding(
            tuple(c.weighed(block, weights) for c, block in zip(columns, blocks)), str(frame.implementation)
        )
        return encoding, encoding._assemble(blocks)

    @property
    def has_factors(self) -> bool:
        return any(column.levels is not None for column in self.columns)

    @property
    def owners(self) -> Indices:
        """For each column of the design, the column of the frame that it came from."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    def split(self, by_design_column: NDArray[Any]) -> list[tuple[Column, NDArray[Any]]]:
        return list(zip(self.columns, np.split(by_design_column, np.cumsum([c.width for c in self.columns]))))

    def with_empty_at_base(self, coefficients: Floats) -> Floats:
        """Treats the levels that had no training rows as unseen ones."""
        filled = coefficients.copy()
        for column, effects in self.split(filled):
            if not column.weights.all():
                effects[column.weights == 0] = column.base_effects(effects)
        return filled

    def reweighed(self, design: Design, weights: Floats) -> Encoding:
        if not isinstance(design, Blocks):
            return self
        return replace(self, columns=tuple(c.weighed(block, weights) for c, block in zip(self.columns, design.blocks)))

    def encode(self, x: Any, unseen: str) -> Design:
        frame = _wrap(x)
        present = set(frame.columns)
        if lacking := [column.name for column in self.columns if column.name not in present]:
            raise ValueError(f"x lacks the column{'s' * (len(lacking) > 1)} {', '.join(map(repr, lacking[:10]))}")
        return self._assemble([column.encode(frame.get_column(column.name), unseen) for column in self.columns])

    def _assemble(self, blocks: Sequence[NDArray[Any]]) -> Design:
        return (
            Blocks(blocks, [column.width for column in self.columns]) if self.has_factors else Dense(np.array(blocks).T)
        )
