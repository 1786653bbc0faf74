"""Reads the YAML files that are packaged with gaitbench or that a user wrote."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from gaitbench.errors import UserError

MAX_BYTES = 2**20
MAX_VALUE_COUNT = 100_000
"""With aliases expanded. A few lines of nested aliases can stand for billions of values."""


def get_packaged_directory(name: str) -> Path:
    """Return `searchspaces` or `benchmarks`, which is inside an installed package, or at the top of a checkout."""
    package = Path(__file__).parents[1]
    return (package if (package / name).is_dir() else package.parents[1]) / name


def list_packaged_files(directory_name: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(get_packaged_directory(directory_name).glob("*.yaml"))}


def make_missing_file_error(name: str | Path, option: str, known_names: Iterable[str]) -> UserError:
    names = ", ".join(known_names)
    return UserError(f"{option} {name} is not a file{f', nor one of {names}' if names else ''}.")


def _count_values(root: Node | None) -> int:
    @cache
    def count_node(node: Node | None) -> int:
        if isinstance(node, MappingNode):
            return 1 + sum(count_node(key) + count_node(value) for key, value in node.value)
        return 1 + sum(map(count_node, node.value)) if isinstance(node, SequenceNode) else 1

    return count_node(root)


def load_mapping(name_or_path: str | Path, option: str, packaged_directory: str | None = None) -> dict[str, Any]:
    """Read a YAML or JSON file that holds a mapping.

    Args:
        name_or_path: A path, or the stem of a file in `packaged_directory`.
        option: The option that named the file, for error messages.
        packaged_directory: `searchspaces`, `benchmarks` or None.
    """
    packaged = list_packaged_files(packaged_directory) if packaged_directory else {}
    path = packaged.get(str(name_or_path)) or Path(name_or_path).expanduser()
    if not path.is_file():
        raise make_missing_file_error(name_or_path, option, packaged)
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of 1 MB.")
    yaml = YAML(typ="safe", pure=True)
    try:
        with path.open("rb") as file:
            root = yaml.compose(file)
        if _count_values(root) > MAX_VALUE_COUNT:
            raise UserError(f"{path} is over the limit of {MAX_VALUE_COUNT:,} values, with its aliases expanded.")
        content = root and yaml.constructor.construct_document(root)
    except (YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())[:400]}") from error
    if not isinstance(content, dict) or not content:
        raise UserError(f"{path} must hold lines of `name: value`.")
    return {str(name): value for name, value in content.items()}
