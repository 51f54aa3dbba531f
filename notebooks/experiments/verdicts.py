"""One rule from a claim's checks to its verdict, and the record of them all (chapter 11)."""

from collections.abc import Callable, Sequence

import pandas as pd
from IPython.display import Markdown

# Whether one part of a claim is shown (True), refuted (False) or neither (None), and the evidence.
Check = tuple[bool | None, str]


def answer(*, shown: bool, refuted: bool) -> bool | None:
    """Return the first part of a `Check`."""
    if shown:
        return True
    return False if refuted else None


def verdict(checks: Sequence[Check]) -> str:
    """Return the verdict on a claim that asserts all of `checks`."""
    answers = {_in_a_word(check) for check in checks}
    if not answers:
        return "not tested"
    if "Yes" in answers:
        return "holds" if answers == {"Yes"} else "holds in part"
    return "does not hold" if "No" in answers else "not shown"


class Verdicts:
    """The claims that have been judged so far."""

    def __init__(self) -> None:
        self._rows: dict[int, dict[str, str]] = {}

    def judge(
        self, number: int, claim: str, *checks: Check, shown_in: str = "", note: str = ""
    ) -> Markdown:
        """Record and show the verdict on a claim that does not depend on Algorithm 1."""
        return self.judge_readings(number, claim, lambda _: checks, shown_in=shown_in, note=note)

    def judge_readings(
        self,
        number: int,
        claim: str,
        check: Callable[[str], Sequence[Check]],
        *,
        shown_in: str = "",
        note: str = "",
    ) -> Markdown:
        """Record and show the verdicts on a claim, which `check` tests for a KDML `criterion`.

        `shown_in` is a link to the section of another chapter that shows the point at length.
        """
        training = check("training")
        held_out = check("held_out")
        parts = [_bullets(training), note]
        different = [each for each in held_out if each not in training]
        if verdict(held_out) != verdict(training):
            parts += [f"Under the held-out loss the verdict is *{verdict(held_out)}*:"]
            parts += [_bullets(different)]
        evidence = "\n\n".join(part for part in parts if part)
        on_one_line = " ".join(evidence.replace("*", "").replace("\n- ", " ").split())
        self._rows[number] = {
            "claim": f"C{number}",
            "statement": claim,
            "verdict": verdict(training),
            "verdict_held_out": verdict(held_out),
            "evidence": on_one_line.removeprefix("- "),
            "shown_in": shown_in,
        }
        more = f"\n\nSee {chapter_link(shown_in)}." if shown_in else ""
        return Markdown(f"**{claim}** Verdict: **{verdict(training)}**.\n\n{evidence}{more}")

    def table(self) -> pd.DataFrame:
        """Return a row for each claim."""
        return pd.DataFrame(self._rows.values())


def chapter_link(target: str) -> str:
    """Return a link in Markdown, such as "[chapter 6](06_tables.ipynb#Table-2)"."""
    number = int(target.partition("_")[0])
    return f"[chapter {number}]({target})"


def _in_a_word(check: Check) -> str:
    if check[0] is None:
        return "Not shown"
    return "Yes" if check[0] else "No"


def _bullets(checks: Sequence[Check]) -> str:
    return "\n".join(f"- {_in_a_word(check)}: {check[1]}." for check in checks)
