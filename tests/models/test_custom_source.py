import linecache
import runpy
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest
import torch

from gaitbench.config.entries import make_entry
from gaitbench.errors import UserError
from gaitbench.models.custom import resolve_model_reference
from gaitbench.models.registry import Shape, get_model

MODEL_WITH_SIBLINGS = """
import parts.sizes
from layers import make_head
from torch import nn

class Net(nn.Module):
    def __init__(self, shape):
        super().__init__()
        from parts import activation
        self.layers = nn.Sequential(nn.Linear(shape.rows, parts.sizes.UNITS), activation.make(), make_head(shape))
"""
SCRIPT = """
import torch.nn.functional as F
from torch import nn, Tensor
from layers import make_head

UNITS = 7
SCALE = {scale}

def activate(values):
    return F.relu(values) * SCALE

class Block(nn.Linear):
    def forward(self, values: Tensor) -> Tensor:
        return activate(super().forward(values))

class Net(nn.Module):
    space = {{"units": [UNITS]}}

    def __init__(self, shape, units: int = UNITS):
        super().__init__()
        self.block, self.head = Block(shape.rows, units), make_head(shape)

    def forward(self, clips):
        return self.head(self.block(clips).mean(1))

open("runs.txt", "a").write("x")
"""


def write_files(directory, units=7):
    files = {
        "net.py": MODEL_WITH_SIBLINGS,
        "layers.py": "from parts.sizes import *\nfrom torch import nn\ndef make_head(s): return nn.Linear(UNITS, s[0])",
        "parts/sizes.py": f"UNITS = {units}",
        "parts/activation.py": "from .sizes import UNITS\nfrom torch.nn import ReLU as make",
        "unused.py": "SECRET = 1",
    }
    for name, text in files.items():
        Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, name).write_text(text)
    return resolve_model_reference(f"{directory}/net.py:Net")


def test_sibling_files_are_part_of_the_source_and_of_its_version():
    first, second = write_files("first", units=7), write_files("second", units=9)
    shutil.rmtree("first"), shutil.rmtree("second")
    networks = [get_model(source).build(Shape(3, 20, 5), {}) for source in (first, second)]
    assert [network.layers[-1].in_features for network in networks] == [7, 9]
    assert get_model(first).version != get_model(second).version
    assert "SECRET" not in first.code and "layers" not in sys.modules


def test_error_in_a_sibling_names_its_file_and_line():
    write_files("model")
    Path("model/parts/sizes.py").write_text("\nUNITS = 1 / 0")
    with pytest.raises(UserError, match=r"parts/sizes\.py, line 2: ZeroDivisionError"):
        get_model(resolve_model_reference("model/net.py:Net"))


@pytest.fixture
def main_module(monkeypatch):
    """An empty `__main__`, in a directory with layers.py."""
    Path("layers.py").write_text("from torch import nn\n\ndef make_head(shape):\n    return nn.Linear(7, shape.people)")
    layers = ModuleType("layers")
    vars(layers).update(runpy.run_path("layers.py", run_name="layers"))
    monkeypatch.setitem(sys.modules, "layers", layers)
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    return sys.modules["__main__"]


@pytest.mark.parametrize("kind", ["script", "notebook"])
def test_class_is_extracted_without_running_its_script_again(main_module, monkeypatch, kind):
    code = SCRIPT.format(scale=2.5)
    if kind == "script":
        filename = main_module.__file__ = str(Path("script.py").absolute())
        Path(filename).write_text(code)
    else:  # IPython registers each cell with linecache.
        filename = "<cell-1>"
        monkeypatch.setitem(linecache.cache, filename, (len(code), None, code.splitlines(True), filename))
    exec(compile(code, filename, "exec"), vars(main_module))
    entry, shape, clips = make_entry(main_module.Net), Shape(3, 20, 5), torch.randn(2, 20, 5)
    monkeypatch.delitem(sys.modules, "layers")
    original, extracted = main_module.Net(shape), get_model(entry.reference).build(shape, {})
    extracted.load_state_dict(original.state_dict())
    assert torch.equal(extracted(clips), original(clips))
    assert (entry.model, Path("runs.txt").read_text()) == (f"{kind}.py:Net", "x")


def test_variable_without_source_is_named(main_module):
    Path("script.py").write_text(SCRIPT.format(scale="nn.Parameter()"))
    exec(compile(Path("script.py").read_text(), "script.py", "exec"), vars(main_module))
    with pytest.raises(UserError, match="uses the variable SCALE, a Parameter"):
        make_entry(main_module.Net)
