import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


@pytest.mark.parametrize(
    "name", [n for n, page in PAGES.items() if "```python" in page.read_text("utf-8")]
)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", PAGES[name].read_text("utf-8"), re.DOTALL)
    exec(compile("\n".join(blocks), name, "exec"), {})


def test_links_lead_somewhere():
    for page in PAGES.values():
        for target, anchor in re.findall(
            r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text("utf-8")
        ):
            assert (page.parent / target).exists(), (page.name, target)
            if anchor:
                headings = re.findall(
                    r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE
                )
                assert anchor in [
                    re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                    for heading in headings
                ]
