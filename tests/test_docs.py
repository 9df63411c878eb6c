import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_on_each_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A real file, so that Numba can find the source of any rule that the page defines.
    script = tmp_path / "page.py"
    script.write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)), "utf-8"
    )
    exec(compile(script.read_text("utf-8"), script, "exec"), {"__name__": "__main__"})
