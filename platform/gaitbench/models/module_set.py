"""A model's file and the sibling files that it imports, as one text.

The text is the model's file, followed by each sibling under a header comment. It is hashed, sent to workers and stored
in bundles as a whole, so that reading a bundle's model.py shows all the code that `--trust-code` runs.
"""

import ast
import builtins
import importlib
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from gaitbench.errors import UserError
from gaitbench.hashing import compute_hash

MAX_SOURCE_BYTES = 2**20
HEADER = "\n# ---- gaitbench sibling file: {} ----\n"
MAIN_MODULE = "__model__"


def read_source(path: Path) -> str:
    """Return the text of the Python file `path`."""
    if not path.is_file() or path.stat().st_size > MAX_SOURCE_BYTES:
        raise UserError(f"The model file {path} does not exist, or exceeds the size limit of 1 MB.")
    try:
        return decode_source(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{path} is not Python source: {error}") from error


def _list_imported_names(code: str, package: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield the parts of each dotted name that `code`, a module of `package`, may import."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):  # Loading the module reports it, with its line.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package[: len(package) + 1 - node.level] if node.level else []
            module = [*parent, *(node.module.split(".") if node.module else [])]
            yield from ([*module, alias.name] for alias in node.names)


def append_siblings(code: str, path: Path) -> str:
    """Return `code`, followed by the other files beside its file `path` that it imports, directly or indirectly."""
    directory, siblings = path.parent, dict[str, str]()
    pending = list(_list_imported_names(code, []))
    while pending:
        parts = pending.pop()
        if parts[0] in sys.stdlib_module_names:
            continue
        stems = ["/".join(parts[: index + 1]) for index in range(len(parts))]
        for name in (stem + suffix for stem in stems for suffix in (".py", "/__init__.py")):
            if name not in siblings and name != path.name and (directory / name).is_file():
                siblings[name] = read_source(directory / name)
                pending += _list_imported_names(siblings[name], name.split("/")[:-1])
        if sum(map(len, siblings.values())) > MAX_SOURCE_BYTES:
            raise UserError(
                f"The files that the model imports from {directory} exceed the size limit of 1 MB. Install them as a"
                " package, and move the model's file to another directory."
            )
    return code + "".join(HEADER.format(name) + siblings[name] for name in sorted(siblings))


class ModuleSet(MetaPathFinder, Loader):
    """Imports the files of one text into a package of their own, so that two models can each have a layers.py.

    Args:
        text: The result of `append_siblings`.
        filename: The name of the model's file, for tracebacks.
    """

    def __init__(self, text: str, filename: str) -> None:
        self._package = f"gaitbench_custom_{compute_hash(text, filename)}"
        code, *names_and_codes = re.split(HEADER.format(r"(\S+)"), text)
        self._files = {MAIN_MODULE: (filename, code)}
        self._packages = {""}
        for name, sibling_code in zip(names_and_codes[::2], names_and_codes[1::2], strict=True):
            parts = name.removesuffix(".py").split("/")
            self._files[".".join(parts).removesuffix(".__init__")] = name, sibling_code
            self._packages.update(".".join(parts[:index]) for index in range(len(parts)))

    @property
    def filenames(self) -> set[str]:
        return {filename for filename, _ in self._files.values()}

    def _has_module(self, name: str) -> bool:
        return name in self._files or name in self._packages

    def find_spec(self, fullname: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != self._package or not self._has_module(name):
            return None
        return ModuleSpec(fullname, self, is_package=name in self._packages)

    def _import_module(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """The modules' `__import__`, which redirects the absolute import of a sibling into the package."""
        top_name = name.partition(".")[0]
        if level or not self._has_module(top_name):
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist or ())
        return module if fromlist else sys.modules[f"{self._package}.{top_name}"]

    def exec_module(self, module: ModuleType) -> None:
        filename, code = self._files.get(module.__name__.partition(".")[2], ("", ""))
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import_module}
        exec(compile(code, filename, "exec", dont_inherit=True), vars(module))

    def import_main_module(self) -> ModuleType:
        """Execute the model's file, unless this process has done so already, and return its module."""
        if self._package not in sys.modules:
            sys.meta_path.append(self)
        return importlib.import_module(f"{self._package}.{MAIN_MODULE}")
