"""Where a sweep keeps its trained models."""

from orchestrator.store.folder import Folder

_SUFFIX = ".safetensors"


def model_name(run_id: str) -> str:
    return f"models/{run_id}{_SUFFIX}"


def kept_models(folder: Folder) -> set[str]:
    return set(folder.names("models", _SUFFIX))
