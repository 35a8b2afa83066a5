"""Loading models from the Hugging Face hub, or from a folder."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

_Loaded = TypeVar("_Loaded")


def require_reachable(
    name: str, revision: str | None = None, filename: str = "config.json"
) -> None:
    """One try. With no network, the hub's own downloads retry for minutes before they fail."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    get_hf_file_metadata(hf_hub_url(name, filename, revision=revision), timeout=20)


def load_pretrained(name: str, revision: str | None, load: Callable[..., _Loaded]) -> _Loaded:
    """Call `load` with `from_pretrained`'s options. A copy on this machine needs no network."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    try:
        return load(**options, local_files_only=True)
    except Exception:
        if Path(name).is_dir():
            raise
    require_reachable(name, revision)
    return load(**options)


def brief(error: Exception) -> str:
    return re.sub(r"\s+", " ", str(error) or type(error).__name__)[:400]
