from typing import Literal

from esmon.cli import app


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a completion script. In bash: `source <(esmon completion bash)`.

    Parameters
    ----------
    shell
        The shell that will read it.
    """
    print(app.generate_completion(shell=shell))
