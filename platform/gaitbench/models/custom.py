"""Custom models from a Python file. Fit requests and bundles contain the source, so workers do not need the file."""

import re
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

from gaitbench.errors import UserError
from gaitbench.models.module_set import ModuleSet, append_siblings, read_source


@dataclass(frozen=True)
class ModelSource:
    """The source code of a custom model.

    Attributes:
        name: The file name and class name without a directory, such as "my_model.py:MyNet".
        code: The file's text, followed by that of the sibling files that it imports.
    """

    name: str
    code: str

    def load_class(self) -> object:
        """Execute `code` as a module, and return the attribute that `name` refers to."""
        filename, _, class_name = self.name.rpartition(":")
        modules = ModuleSet(self.code, filename)
        try:
            module = modules.import_main_module()
        except Exception as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in modules.filenames]
            location = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else filename
            raise UserError(f"{location}: {type(error).__name__}: {error}") from error
        if not hasattr(module, class_name):
            raise UserError(f"{filename} has no class '{class_name}'. Specify a class, as in {filename}:MyNet.")
        return getattr(module, class_name)


ModelReference = str | ModelSource
"""The name of a built-in or installed model, or the source of a custom one. Any process can resolve it."""


def is_model_file(name: str) -> bool:
    """Return whether the model name `name` has the form FILE.py or FILE.py:CLASS."""
    return bool(re.search(r"\.py(:\w*)?$", name))


def normalize_model_name(name: object) -> str:
    """Strip whitespace from `name`, and convert it to lower case unless it is a file path."""
    text = str(name).strip()
    return text if is_model_file(text) else text.lower()


def resolve_model_reference(name: str) -> ModelReference:
    """Read the source of a custom model. Any other name is returned unchanged.

    Args:
        name: A normalised model name, or FILE.py:CLASS.
    """
    if not is_model_file(name):
        return name
    path_stem, _, class_suffix = name.rpartition(".py")
    path = Path(f"{path_stem}.py").expanduser()
    if not class_suffix.removeprefix(":"):
        raise UserError(f"The model {name} needs its class name, as in {path_stem}.py:MyNet.")
    return ModelSource(path.name + class_suffix, append_siblings(read_source(path), path.resolve()))


def resolve_model_class(network: type) -> ModelSource:
    """Return the source of a model class that a script, a notebook or an imported module defines.

    Args:
        network: The class. Its name in results is that of the script and the class, such as "train.py:MyNet".
    """
    from gaitbench.models.class_source import extract_class_source

    module = sys.modules.get(network.__module__)
    path = Path(getattr(module, "__file__", None) or "notebook.py").resolve()
    if getattr(module, "__package__", None):  # Its absolute imports do not refer to the files in its own directory.
        path = Path.cwd() / path.name
    return ModelSource(f"{path.stem}.py:{network.__name__}", append_siblings(extract_class_source(network), path))
