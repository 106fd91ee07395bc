"""Text to a checked syntax tree. Nothing here or elsewhere hands a formula to Python to run."""

import ast
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from sojourn.errors import SojournError, unknown

# Formulas also come from model files, which must not exhaust the parser's memory or stack.
MAX_LENGTH = 4000
_MAX_CALL_LENGTH = 100_000  # of a family, which may list thousands of columns
MAX_DEPTH = 200
_TOKEN = re.compile(r"""(?P<text>'[^']*'|"[^"]*")|(?P<name>`[^`]+`|(?<![\w.])[^\W\d]\w*)|\|\||[:^#;\n]""")
_LITERALS = ("True", "False", "None")
# Python has no `:`. As `**+` it binds tighter than `*`, and nothing else spells it. Python's `^` is free for `||`.
_SYMBOLS = {":": "**+", "^": "**", "||": "^", "\n": " ", "#": "$", ";": "$"}
OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
}
_SIGNS_AND_BARS = (ast.USub, ast.UAdd, ast.BitOr, ast.BitXor)
_NODES = (
    ast.BinOp,
    ast.UnaryOp,
    ast.Call,
    ast.keyword,
    ast.Name,
    ast.Constant,
    ast.List,
    ast.Tuple,
    ast.Load,
)


def quote(column: str) -> str:
    """A column's name as a formula spells it."""
    plain = re.fullmatch(r"[^\W\d]\w*", column) and column not in (*_LITERALS, "pi")
    return column if plain else f"`{column}`"


def column_name(node: ast.AST) -> str | None:
    """The column that a node names, if it is just that."""
    return node.id.strip("`") if isinstance(node, ast.Name) and node.id != "pi" else None


def render(node: ast.AST) -> str:
    """The one spelling of a tree."""
    return ast.unparse(node)


def parse(text: Any, literals: bool = False) -> ast.expr:
    """The tree of a text that holds only names, literals, operators and calls by name.

    With `literals` it is a call whose arguments may be dicts, so a colon keeps its Python meaning.
    """
    if not isinstance(text, str):
        raise SojournError(f"A formula or a column's name must be text, not {text!r}.")
    if len(text) > (most := _MAX_CALL_LENGTH if literals else MAX_LENGTH):
        raise SojournError(f"A formula has {len(text):,} characters, and the limit is {most:,}.")
    names: list[str] = []

    def replace(token: re.Match[str]) -> str:
        word = token.group()
        if token["text"] or word in _LITERALS or (literals and word == ":"):
            return word
        if not token["name"]:
            return _SYMBOLS[word]
        # A stand-in lets a column be called `return`, and keeps Python from normalising its letters.
        names.append(quote(word[1:-1]) if word.startswith("`") else word)
        return f" _{len(names) - 1} "

    try:
        tree = ast.parse(_TOKEN.sub(replace, text).strip(), mode="eval").body
        _check(tree, names, (*_NODES, *OPERATORS, *_SIGNS_AND_BARS) + (ast.Dict,) * literals, 0)
    except (SyntaxError, ValueError, RecursionError, MemoryError, IndexError) as error:
        raise SojournError(
            f"Cannot read {text!r}. A formula holds only column names, numbers, arithmetic and the listed "
            f"functions, nested at most {MAX_DEPTH} deep. Put a name with spaces or symbols in backticks, "
            "as in `CO2 (ppm)`."
        ) from error
    return tree


def _check(node: ast.AST, names: list[str], allowed: tuple[type, ...], depth: int) -> None:
    """Refuse all but the allowed syntax, and put the real names back."""
    is_odd_call = isinstance(node, ast.Call) and not isinstance(node.func, ast.Name)
    is_odd_constant = isinstance(node, ast.Constant) and not isinstance(node.value, int | float | str | None)
    if depth > MAX_DEPTH or not isinstance(node, allowed) or is_odd_call or is_odd_constant:
        raise SyntaxError
    if isinstance(node, ast.Name):
        node.id = names[int(node.id[1:])]
    if isinstance(node, ast.keyword):
        node.arg = names[int((node.arg or "")[1:])]
    for child in ast.iter_child_nodes(node):
        _check(child, names, allowed, depth + 1)


def function_name(node: ast.AST) -> str | None:
    """The function that a node calls, if it is a call."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def arguments(call: Any, **defaults: Any) -> tuple[ast.expr, dict[str, Any]]:
    """A call's first argument as a tree, and its others as literals. A default of ... makes one required."""
    if not call.args or len(call.args) > 1 + len(defaults):
        usage = ", ".join(["x", *(f"{name}=" for name in defaults)])
        raise SojournError(f"In {render(call)!r}, write {function_name(call)}({usage}).")
    given = dict(zip(defaults, call.args[1:], strict=False))
    given |= {item.arg: item.value for item in call.keywords}
    options = dict(defaults)
    for name, node in given.items():
        if name not in defaults:
            raise unknown(f"argument of {function_name(call)} called", name, defaults)
        options[name] = literal(node)
    for name, value in options.items():
        if value is ...:
            raise SojournError(f"{render(call)!r} needs {name}=.")
    return call.args[0], options


def literal(node: ast.expr) -> Any:
    """The value of a number, a quoted text or a list of them."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError) as error:
        raise SojournError(f"{render(node)!r} must be a plain number, a quoted text or a list.") from error
