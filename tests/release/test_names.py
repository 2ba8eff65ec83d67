"""The names that each release showed to its users still exist."""

import json
import re
from pathlib import Path

import pytest

import metareason_rl
from metareason_rl.cli import main
from metareason_rl.config.keys import keys
from metareason_rl.config.presets import preset_names
from rewards.builtins import BUILTINS

NAMES = {
    release: json.loads((Path(__file__).parent / release / "names.json").read_text()) for release in ("0.1", "0.2")
}


@pytest.mark.parametrize(("release", "command"), [(r, command) for r in NAMES for command in NAMES[r]["commands"]])
def test_every_command_keeps_its_flags(release, command, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    assert set(NAMES[release]["commands"][command]) <= set(re.findall(r"--?[a-z][\w-]*", capsys.readouterr().out))


@pytest.mark.parametrize("release", NAMES)
def test_every_key_preset_reward_and_public_name_exists(release):
    now = {"keys": dict(keys()), "presets": preset_names(), "rewards": BUILTINS, "public": metareason_rl.__all__}
    assert [name for kind, names in now.items() for name in NAMES[release][kind] if name not in names] == []
