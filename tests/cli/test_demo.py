from PIL import Image
from typer.testing import CliRunner

from hebbkit.cli import app


def test_demo_prints_results_and_draws_them(tmp_path):
    result = CliRunner().invoke(app, ["demo", "-o", str(tmp_path)], catch_exceptions=False)
    assert "30 of 30 exact" in result.stdout
    assert "6 of 6 exact" in result.stdout
    with Image.open(tmp_path / "memory.png") as picture:
        assert picture.convert("L").getextrema() == (0, 255)
