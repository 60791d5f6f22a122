import proctor
from tests.conftest import ROOT


def test_in_a_browser_the_report_shows_levels_stages_components_and_alerts(tmp_path, browser_page):
    recipe = {
        "task": "tests.toys:Aim",
        "imports": ROOT,
        "rewards": {"target": 20},
        "grpo": {"steps": 8},
        "curriculum": [{"name": "<img src=x>", "levels": "few", "steps": 4}, {"levels": ["few", "many"]}],
        "monitor": {"window": 3},
        "exam": {"episodes": 20},
    }
    report = proctor.train(recipe, tmp_path).report
    page, requests = browser_page(report.as_uri())
    for text in ("By level", "many (10)", "1. <img src=x>", "few 50%, many 50%", "Reward components"):
        assert page.get_by_text(text).first.is_visible()
    alert = page.locator(".alert", has_text="dominant_component").first
    assert not alert.locator("pre").first.is_visible()
    alert.locator("summary").click()
    assert "target" in alert.locator("pre").first.inner_text()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
