"""Extracts the source of a class from the script or notebook that defines it.

Running the whole script on a worker would start the search again. The result therefore has only the class, and the
imports, constants, functions and classes that it refers to.
"""

import ast
import inspect
import symtable
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from gaitbench.errors import UserError

REMEDY = "Move the class into a file of its own, and pass FILE.py:CLASS."


def _list_functions(definition: Any) -> list[FunctionType]:
    """Return a function itself, or the methods that a class defines."""
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    functions = (inspect.unwrap(member) for member in members if callable(member))
    return [f for f in functions if isinstance(f, FunctionType) and f.__module__ == definition.__module__]


def _find_definition(definition: Any) -> str:
    """Return the source of a class or a function. In a notebook, only a class's methods record their cell."""
    for member in (*_list_functions(definition), definition):
        try:
            lines, line_index = inspect.findsource(member)
        except (OSError, TypeError):
            continue
        for node in ast.walk(ast.parse("".join(lines))):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == definition.__name__:
                first_line = min(part.lineno for part in (node, *node.decorator_list))
                if first_line <= line_index + 1 <= (node.end_lineno or 0):
                    return ast.unparse(node)
    raise UserError(f"The source of {definition.__name__} cannot be found. {REMEDY}")


def _list_global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for child in table.get_children():
        yield from _list_global_names(child)


def _get_namespace(definition: Any) -> dict[str, Any]:
    """Return the global and the enclosing variables that `definition` can refer to."""
    namespace = dict(getattr(sys.modules.get(definition.__module__), "__dict__", {}))
    for function in _list_functions(definition):
        namespace |= function.__globals__
    for function in _list_functions(definition):
        namespace |= inspect.getclosurevars(function).nonlocals
    return namespace


def _is_literal(value: Any) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (SyntaxError, ValueError, TypeError):
        return False


class _SourceBuilder:
    def __init__(self, network: type) -> None:
        self._network = network
        self._visited_names = {network.__name__}
        self.statements: list[str] = []

    def add_definition(self, definition: Any) -> None:
        """Append the source of `definition`, after the statements that bind the names in it."""
        source, namespace = _find_definition(definition), _get_namespace(definition)
        for name in sorted(set(_list_global_names(symtable.symtable(source, "<class>", "exec")))):
            if name in namespace and name not in self._visited_names and not name.startswith("__"):
                self._visited_names.add(name)
                self._add_binding(name, namespace[name])
        self.statements.append(source)

    def _add_binding(self, name: str, value: Any) -> None:
        module_name, own_name = getattr(value, "__module__", ""), getattr(value, "__name__", name)
        if isinstance(value, ModuleType):
            self.statements.append(f"import {own_name} as {name}")
        elif _is_literal(value):
            self.statements.append(f"{name} = {value!r}")
        elif module_name == self._network.__module__ and isinstance(inspect.unwrap(value), type | FunctionType):
            self.add_definition(value)
            if own_name != name:
                self.statements.append(f"{name} = {own_name}")
        elif module_name != "__main__" and getattr(sys.modules.get(module_name), own_name, None) is value:
            self.statements.append(f"from {module_name} import {own_name} as {name}")
        else:
            raise UserError(
                f"{self._network.__name__} uses the variable {name}, a {type(value).__name__}, which cannot be stored"
                " as source. Create it inside the class, or move both into a file and pass FILE.py:CLASS."
            )


def extract_class_source(network: type) -> str:
    """Return the source of a module that defines the class `network`, with the present values of its constants."""
    builder = _SourceBuilder(network)
    builder.add_definition(network)
    return "\n\n".join(builder.statements) + "\n"
