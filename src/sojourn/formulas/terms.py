"""Wilkinson notation (Wilkinson and Rogers, 1973): a formula's text to its list of terms."""

import ast
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache, reduce

from sojourn.errors import SojournError
from sojourn.formulas.syntax import column_name, function_name, parse, render

MAX_TERMS = 200  # a product of sums grows exponentially, and must not hang the reader
Term = tuple[str, ...]  # the texts of the factors that are multiplied; () is the intercept


class Role(Enum):
    """What a formula's terms act as, where several formulas make one design."""

    COVARIATE = auto()
    STAY = auto()  # on the log odds of staying in a state, against every move out of it
    LAG = auto()  # the lags of a family's own autoregression


@dataclass(frozen=True)
class RandomTerm:
    """(terms | group), (terms || group), or (terms | tag | group): effects with the same tag are correlated."""

    terms: tuple[Term, ...]
    group: str
    tag: str | None = None
    by_state: bool = False  # whether each state's intercept and slopes are correlated, and no others


@dataclass(frozen=True)
class Formula:
    terms: tuple[Term, ...] = ()
    intercept: bool = True
    random: tuple[RandomTerm, ...] = ()
    role: Role = Role.COVARIATE


@lru_cache(maxsize=512)
def read_formula(text: str | None, role: Role = Role.COVARIATE) -> Formula:
    """The terms of a right-hand side, such as "oil * season + (1 | id)"."""
    if text is None:
        return Formula(role=role)
    return replace(_read_sum(_tree(text)), role=role)


def _tree(text: str) -> ast.expr:
    return parse(text.strip().removeprefix("~") if isinstance(text, str) else text)


def check_offsets(text: str) -> None:
    """Refuse an offset that is not simply added: it would be estimated like any covariate, or dropped.

    It is no part of reading a formula, as stored models may hold such terms.
    """
    for added, node in _summands(_tree(text), True):
        for inner in ast.walk(node):
            if function_name(inner) == "offset" and not (added and inner is node):
                raise SojournError(
                    f"In {text!r}, {render(inner)} must be added as a term of its own, as its coefficient is 1. "
                    "Arithmetic goes inside it: offset(-x), offset(x * z). To estimate a slope, leave out offset()."
                )


def _read_sum(tree: ast.expr) -> Formula:
    terms: list[Term] = [()]
    random = []
    for added, node in _summands(tree, True):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr | ast.BitXor) and added:
            random.append(_read_random(node))
        elif isinstance(node, ast.Constant) and node.value == 0:
            terms = _without(terms, [()])
        else:
            terms = _distinct(terms + _expand(node)) if added else _without(terms, _expand(node))
    # A random slope varies round a fixed one.
    terms = _distinct(terms + [term for effect in random for term in effect.terms if term])
    return Formula(tuple(term for term in terms if term), () in terms, tuple(random))


def _read_random(node: ast.BinOp) -> RandomTerm:
    left, tag, is_single = node.left, None, isinstance(node.op, ast.BitOr)
    has_two_bars = is_single and isinstance(left, ast.BinOp) and isinstance(left.op, ast.BitOr)
    if isinstance(left, ast.BinOp) and has_two_bars and (tag := column_name(left.right)):
        left = left.left
    group, inner = column_name(node.right), _read_sum(left)
    if group is None or inner.random or not (inner.intercept or inner.terms):
        raise SojournError(
            f"Cannot read ({render(node).replace(' ^ ', ' || ')}). Write (1 | id), (x | id), (x || id) or "
            "(x | p | id), with one column as the group. For nested groups write (1 | site) + (1 | id), with ids "
            "that differ between sites."
        )
    by_state = is_single and tag is None and bool(inner.terms)
    return RandomTerm(((),) * inner.intercept + inner.terms, group, tag, by_state)


def without_random(text: str | None) -> str | None:
    """A formula with the same columns, less its random effects."""
    formula = read_formula(text)
    if not formula.random:
        return text
    return " + ".join(["0"] * (not formula.intercept) + [":".join(term) for term in formula.terms]) or None


def _summands(node: ast.expr, added: bool) -> list[tuple[bool, ast.expr]]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        return _summands(node.left, added) + _summands(node.right, added == isinstance(node.op, ast.Add))
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return _summands(node.operand, not added)
    return [(added, node)]


def _expand(node: ast.expr) -> list[Term]:
    match node:
        case ast.Constant(value=1):
            return [()]
        case ast.Name() | ast.Call():
            return [(render(node),)]
        case ast.BinOp(left, ast.Pow(), ast.UnaryOp(ast.UAdd(), right)):  # how the parser spells left:right
            return _interact(_expand(left), _expand(right))
        case ast.BinOp(left, ast.Pow(), ast.Constant(value=int(power))) if 0 < power < 10:
            if len(base := _expand(left)) > 1:
                return reduce(_cross, [base] * power)
        case ast.BinOp(left, ast.Add(), right):
            return _distinct(_expand(left) + _expand(right))
        case ast.BinOp(left, ast.Sub(), right):
            return _without(_expand(left), _expand(right))
        case ast.BinOp(left, ast.Mult(), right) if not isinstance(left, ast.Constant):
            return _cross(_expand(left), _expand(right))
        case ast.BinOp(left, ast.Div(), right) if not isinstance(right, ast.Constant):
            outer = _expand(left)
            return _distinct(outer + _interact([sum(outer, ())], _expand(right)))
    raise SojournError(f"{render(node)!r} is not a term. For arithmetic in a formula, wrap it: I(x ** 2).")


def _interact(left: list[Term], right: list[Term]) -> list[Term]:
    return _distinct([tuple(dict.fromkeys(a + b)) for a in left for b in right])


def _cross(left: list[Term], right: list[Term]) -> list[Term]:
    return _distinct(left + right + _interact(left, right))


def _without(terms: list[Term], removed: list[Term]) -> list[Term]:
    return [term for term in terms if set(term) not in map(set, removed)]


def _distinct(terms: list[Term]) -> list[Term]:
    first: dict[frozenset[str], Term] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    if len(first) > MAX_TERMS:
        raise SojournError(f"A formula expands to more than {MAX_TERMS} terms, which is the limit.")
    return list(first.values())
