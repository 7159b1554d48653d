"""Reading `audit.json`."""

from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.store.folder import Folder
from orchestrator.store.json_files import read_json

AUDIT = "audit.json"

_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("track", "settings", "attacks", "attack_labels", "figures", "references", "needs"), dict),
    **dict.fromkeys(("clean_accuracy", "worst_accuracy", "worst_class_accuracy", "attack_success_rate"), (int, float)),
    **{"defense": str, "fingerprint": str, "protocol": int, "quick": bool, "crashed": bool, "warnings": list},
}


def read_audit(folder: Folder) -> dict[str, Any] | None:
    def checked(document: dict[str, Any], version: int) -> dict[str, Any]:
        for key, kind in _TYPES.items():
            if not isinstance(document.get(key), kind):
                raise ValueError(f"{key} is missing or of the wrong kind")
        return document

    return read_json(folder, AUDIT, checked, InputError, ". Delete it, and run the audit again to rebuild it")
