"""What a parameter varies with: a formula's terms as columns of numbers.

Formulaic only parses. Its factors are looked up here, so a formula never runs code.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayesactor.errors import InputError
from bayesactor.limits import MAX_LEVELS, refuse_above
from bayesactor.trials.table import Trials
from bayesactor.trials.values import in_natural_order, labels

# each with its inverse
_TRANSFORMS: dict[str, Any] = {
    "": (np.asarray, float),
    "log": (np.log, np.exp),
    "sqrt": (np.sqrt, np.square),
}
_VARIABLE = re.compile(r"(?P<call>C|log|sqrt)\((?P<inner>`[^`]+`|[^\W\d][\w.]*)\)")
_COVARIATE_SD = 0.5  # of a coefficient per sd of its covariate, relative to a level's effect


@dataclass(frozen=True)
class Factor:
    column: str
    levels: tuple[Any, ...]

    @property
    def name(self) -> str:
        return self.column

    def codes(self, table: pd.DataFrame) -> np.ndarray:
        row, distinct = pd.factorize(table[self.column], use_na_sentinel=False)
        known = {str(level): code for code, level in enumerate(self.levels)}
        given = list(map(str, distinct))
        if not known.keys() >= set(given):
            given = labels(pd.Series(distinct)).map(str).tolist()
        for unknown in (label for label in given if label not in known):
            raise InputError(
                f'"{unknown}" is not a level of {self.column}. Its levels are: {", ".join(known)}.'
            )
        return np.array([known[label] for label in given], int)[row]

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        return centred_basis(len(self.levels))[self.codes(table)]


@dataclass(frozen=True)
class Covariate:
    column: str
    transform: str
    mean: float = 0.0
    sd: float = 1.0

    @property
    def name(self) -> str:
        return f"{self.transform}({self.column})" if self.transform else self.column

    def numbers(self, table: pd.DataFrame) -> np.ndarray:
        raw = pd.to_numeric(table[self.column], errors="coerce").to_numpy(float)
        with np.errstate(all="ignore"):
            return _TRANSFORMS[self.transform][0](raw)

    def at(self, sds: float) -> float:
        """The column's value this many sds above the mean."""
        number = self.mean + sds * self.sd
        return float(_TRANSFORMS[self.transform][1](number))

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        return _COVARIATE_SD * ((self.numbers(table) - self.mean) / self.sd)[:, None]


Term = tuple[Factor | Covariate, ...]


@dataclass(frozen=True)
class Formula:
    """Coded so that independent standard normal coefficients give the priors of docs/model.md."""

    terms: tuple[Term, ...] = ()

    @property
    def variables(self) -> list[Factor | Covariate]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def factors(self) -> list[Factor]:
        return [variable for variable in self.variables if isinstance(variable, Factor)]

    @property
    def covariates(self) -> list[Covariate]:
        return [variable for variable in self.variables if isinstance(variable, Covariate)]

    def blocks(self, table: pd.DataFrame) -> list[np.ndarray]:
        """The intercept's column, then each term's columns."""
        intercept = np.ones((len(table), 1))
        coded = {variable: variable.encode(table) for variable in self.variables}
        products = ([coded[variable] for variable in term] for term in self.terms)
        return [intercept, *(reduce(_row_products, parts) for parts in products)]

    def matrix(self, table: pd.DataFrame) -> np.ndarray:
        return np.hstack(self.blocks(table))

    def __str__(self) -> str:
        return " + ".join(term_name(term) for term in self.terms)


def term_name(term: Term) -> str:
    return ":".join(variable.name for variable in term)


def level_codes(factors: Sequence[Factor], table: pd.DataFrame) -> np.ndarray:
    """Each row's place among all combinations of the factors' levels."""
    code = np.zeros(len(table), int)
    for factor in factors:
        code = code * len(factor.levels) + factor.codes(table)
    return code


def centred_basis(count: int) -> np.ndarray:
    """Orthonormal columns that span the effects which sum to zero (Helmert's)."""
    size = np.arange(1, count)
    row = np.arange(count)[:, None]
    return ((row < size) - size * (row == size)) / np.sqrt(size * (size + 1))


def parse_formula(parameter: str, text: str, trials: Trials) -> Formula:
    where = f'"{parameter} ~ {text}"'
    terms = [tuple(_variable(*part, trials) for part in term) for term in _terms(text, trials)]
    present = {frozenset(term): term for term in terms}
    terms = list(present.values())
    for term in terms:
        if len(term) > 1 and any(frozenset(term) - {part} not in present for part in term):
            names = [variable.name for variable in term]
            raise InputError(f"{where} has {':'.join(names)} alone. Write {'*'.join(names)}.")
    formula = Formula(tuple(terms))
    count = int(np.prod([len(factor.levels) for factor in formula.factors], dtype=float))
    refuse_above(count, MAX_LEVELS, f"levels in {where}", "Use fewer, or a numeric covariate.")
    blocks = formula.blocks(trials.used.drop_duplicates([v.column for v in formula.variables]))
    for size, term in enumerate(terms, 2):
        columns = np.hstack(blocks[:size])
        if np.linalg.matrix_rank(columns) < columns.shape[1]:
            raise InputError(
                f"{where} cannot be estimated: in these trials, {term_name(term)} is confounded"
                " with the terms before it, or a combination of its levels never occurs."
                " Leave that term out."
            )
    return formula


def factor_of(name: str, trials: Trials) -> Factor:
    column = trials.column(name)
    levels = in_natural_order(labels(trials.require(column)))
    if len(levels) < 2:
        raise InputError(f'Nothing can vary with "{name}": it is {levels[0]} in every trial.')
    return Factor(column, tuple(levels))


def _terms(text: str, trials: Trials) -> Sequence[Sequence[tuple[str, str]]]:
    """Each term's variables, as (call, column)."""
    if text in trials.table.columns or text.isidentifier():
        return [[("", text)]]
    if match := _VARIABLE.fullmatch(text):
        return [[(match["call"], match["inner"].strip("`"))]]
    import formulaic

    try:
        parsed = formulaic.Formula(text)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise InputError(
            f'The formula "{text}" is not valid: {str(error).splitlines()[0]}'
        ) from None
    if not isinstance(parsed, formulaic.SimpleFormula) or "1" not in map(str, parsed):
        raise InputError(f'The formula "{text}" may use only +, * and :, and keeps its intercept.')

    def variable(factor: Any) -> tuple[str, str]:
        if factor.eval_method.value == "lookup":
            return "", factor.expr
        if match := _VARIABLE.fullmatch(factor.expr):
            return match["call"], match["inner"].strip("`")
        raise InputError(
            f'"{factor.expr}" is not allowed in a formula. Use a column, or C(), log() or sqrt()'
            " of one; compute anything else as a new column."
        )

    return [[variable(factor) for factor in term.factors] for term in parsed if str(term) != "1"]


def _variable(call: str, name: str, trials: Trials) -> Factor | Covariate:
    column = trials.column(name)
    if column in ("subject", "stimulus", "response"):
        raise InputError(f"A parameter cannot vary with the {column} itself: the model has it.")
    cells = trials.require(column)
    counts = cells.dtype.kind in "iuf" and cells.nunique() > 2
    if call == "C" or cells.nunique() < 2 or not (call or counts):
        return factor_of(name, trials)
    numbers = Covariate(column, call).numbers(trials.used)
    if not np.isfinite(numbers).all():
        index = cells.index[~np.isfinite(numbers)][0]
        shown = f"{call}({cells[index]})" if call else cells[index]
        raise InputError(f'{trials.place(index)}, column "{name}": {shown} is not a finite number.')
    return Covariate(column, call, float(numbers.mean()), float(numbers.std()))


def _row_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
