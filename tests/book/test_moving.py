"""Each of our calls in the manual's table for users of metric-learn and PyLMNN runs."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "metrics.md"


def test_the_calls_in_the_table_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = PAGE.read_text(encoding="utf-8")
    namespace = {}
    exec("\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", text)), namespace)
    table = re.search(r"(?ms)^\| metric-learn \|.*?\n\n", text)[0]
    calls = re.findall(r"(?m)\| `([^`]+)`[^|]*\|$", table)
    assert len(calls) == table.count("\n|") - 2  # every line but the rule and "Not needed"
    for call in calls:
        exec(call, namespace)
