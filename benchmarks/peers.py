"""The peers' own environment, since gbstats needs NumPy 1."""

import subprocess
import venv
from pathlib import Path

PEERS = ("gbstats==0.8.*", "bayesian-testing==0.10.*")
FOLDER = Path(__file__).parents[1] / ".venv-peers"


def peers_python():
    """The environment's interpreter. The first call creates it and installs the peers."""
    python, installed = FOLDER / "bin" / "python", FOLDER / "installed.txt"
    if not installed.exists() or tuple(installed.read_text().split()) != PEERS:
        venv.create(FOLDER, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS], check=True)
        installed.write_text("\n".join(PEERS))
    return python
