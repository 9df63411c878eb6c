from PIL import Image
from typer.testing import CliRunner

from hebbkit.cli import app


def test_demo_prints_results_and_draws_them(tmp_path):
    result = CliRunner().invoke(app, ["demo", "-o", str(tmp_path)], catch_exceptions=False)
    assert "30 of 30 exact" in result.stdout
    assert "6 of 6 exact" in result.stdout
    with Image.open(tmp_path / "memory.png") as picture:
        assert picture.convert("L").getextrema() == (0, 255)
    assert len(result.stdout.splitlines()) < 130
    assert result.stdout.rstrip().endswith("report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert html.count("Also saved as") == 2 * len(list(tmp_path.glob("*.png"))) == 24
    assert all(part in html for part in ("30 of 30 exact", 'class="map"', 'type="range"'))
