"""The manual's examples."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(language, pages="*.md"):
    texts = (page.read_text() for page in sorted(DOCS.glob(pages)))
    return [block for text in texts for block in re.findall(rf"(?s)```{language}\n(.*?)```", text)]
