"""Tables for LaTeX, in which users' text stays text."""

import re
from collections.abc import Sequence

from lightning_dupq.escaping import printable

_REPLACEMENTS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
}


def escape(text: str) -> str:
    """`text` as LaTeX prints it."""
    return re.sub(".", lambda found: _REPLACEMENTS.get(found[0], found[0]), printable(text))


def table(header: Sequence[str], rows: Sequence[Sequence[str]], caption: str) -> str:
    """A `table` with booktabs' rules. The cells and the caption are LaTeX already."""

    def line(cells: Sequence[str]) -> str:
        return f"    {' & '.join(cells)} \\\\"

    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"  \centering",
        rf"  \begin{{tabular}}{{l{'c' * (len(header) - 1)}}}",
        r"    \toprule",
        line(header),
        r"    \midrule",
        *map(line, rows),
        r"    \bottomrule",
        r"  \end{tabular}",
        rf"  \caption{{{caption}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
