"""LaTeX tables: their syntax is checked always, and their compilation where pdflatex exists."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from synthetic_studies import build_ranked_study, build_synthetic_study

TABLE_PATTERN = re.compile(
    r"\\begin\{(longtable|tabular)\}\{([lr]+)\}\n(.*?)\\end\{\1\}", re.DOTALL
)
SPECIAL_CHARACTERS = "<b>$\\x$ 100%_&#{~^|"
NON_ASCII_CHARACTERS = [*map(chr, [*range(0x80, 0x500), *range(0x2000, 0x2300)]), "中", "🙂", "λ̂"]


@pytest.fixture(scope="module")
def sources():
    """Every kind of table, in both environments, with wide, refused and failed columns."""
    ranked = build_ranked_study()
    grid = {f"eda:rate={k}": -1e-7 * np.arange(1, 11) * k for k in range(1, 11)}
    wide = build_synthetic_study(
        {"[p]_%": grid | {"refuses": [None] * 3, "fails": [np.nan] * 3}, "q": grid}
    )
    special = build_synthetic_study(
        {SPECIAL_CHARACTERS: {"[a]": [1, 2], "*b": [3, 4]}},
        structured=lambda run: True,
        masking=lambda run: 0.5,
    )
    kinds = ["results", "summary", "ert", "tests", "ranks"]
    return [
        *(ranked.to_latex(table=kind, control="mine") for kind in kinds),
        *(special.to_latex(table=kind) for kind in [*kinds, "truth"]),
        ranked.to_latex(table=ranked.ranks()),
        ranked.to_latex(table=pd.DataFrame({"character": NON_ASCII_CHARACTERS})),
        wide.to_latex(control="refuses"),
        wide.to_latex(control="fails", environment="tabular"),
    ]


def test_special_characters_are_escaped(tmp_path):
    study = build_synthetic_study({SPECIAL_CHARACTERS: {"a": [1]}})
    source = study.to_latex(tmp_path / "table.tex")
    assert (tmp_path / "table.tex").read_text(encoding="utf-8") == source
    assert (
        r"\textless{}b\textgreater{}\$\textbackslash{}x\$ 100\%\_\&\#\{"
        r"\textasciitilde{}\textasciicircum{}\textbar{}"
    ) in source


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("λ≤0.5", r"$\lambda$$\leq$0.5"),
        ("µ² Ω", r"$\mu$\textsuperscript{2} $\Omega$"),
        ("Gündüz", r"G\"{u}nd\"{u}z"),
        ("Жук ％", r"Zhuk \%"),
    ],
)
def test_non_ascii_text_becomes_macros_or_is_transliterated(name, expected):
    assert expected in build_synthetic_study({name: {"a": [1]}}).to_latex()


def test_delimiters_are_balanced_and_no_special_character_is_bare(sources):
    for source in sources:
        assert source.isascii()
        unescaped = re.sub(r"\\[\\&%$#_{}^~]", "", source)
        assert not re.search(r"[%#_^~<>|]", unescaped)
        assert unescaped.count("$") % 2 == 0
        depths = np.cumsum([(char == "{") - (char == "}") for char in unescaped])
        assert depths.min() == depths[-1] == 0
        assert source.count(r"\begingroup") == source.count(r"\endgroup")


def test_rows_have_the_declared_column_count(sources):
    for source in sources:
        tables = TABLE_PATTERN.findall(source)
        assert len(tables) == source.count(r"\begin{") > 0
        for _, alignments, body in tables:
            rows = [line for line in body.splitlines() if not re.match(r"\\\w+rule", line)]
            assert {len(re.split(r"(?<!\\)&", row)) for row in rows} == {len(alignments)}
            assert all(row.endswith((r"\\", r"\\*")) for row in rows)
            assert not any(row.startswith(("[", "*")) for row in rows)  # Arguments of \\


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_table_compiles_within_the_page(sources, tmp_path):
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "tables.tex").write_text("\n".join([preamble, *sources, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "tables.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert "Overfull" not in process.stdout
    assert (tmp_path / "tables.pdf").read_bytes().startswith(b"%PDF")
