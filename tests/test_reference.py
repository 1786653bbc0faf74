import runpy

from tests.support import ROOT


def test_reference_is_current():
    for path, content in runpy.run_path(str(ROOT / "docs/tools/write_reference.py"))["render_pages"]().items():
        assert path.read_text() == content, "Run `make reference`."
