"""How a policy meets an environment. Knows no geometry."""

import sys

from rollouts.torchvision_import import MissingOperators

sys.meta_path.insert(0, MissingOperators())
