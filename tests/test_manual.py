import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from metareason_rl.cli import COMMANDS

ROOT = Path(__file__).parents[1]


def test_the_config_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "write_config_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python docs/write_config_page.py"


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    pages = sorted((ROOT / "docs").glob("*.md"))
    for page in [ROOT / "README.md", *pages]:
        prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_loads_neither_torch_nor_ray(command):
    call = [sys.executable, "-X", "importtime", "-m", "metareason_rl", *command.split(), "--help"]
    result = subprocess.run(call, capture_output=True, text=True, check=True)
    assert result.stdout.startswith(f"usage: metareason {command}")
    assert not re.search(r"\| +(torch|ray)$", result.stderr, re.MULTILINE)


@pytest.mark.parametrize("name", ["rewards.py", "rollouts.py"])
def test_a_file_that_hides_one_of_our_packages_is_named(tmp_path, name):
    (tmp_path / name).write_text("")
    result = subprocess.run([sys.executable, "-m", "metareason_rl.train"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr.startswith(f"error: {tmp_path / name} hides our package")
