"""Give another library's weights our names."""

import re
from collections.abc import Sequence


def renamed(name: str, rules: Sequence[tuple[str, str]]) -> str:
    """Apply each pattern and replacement in turn, so that later rules see earlier ones' work."""
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name
