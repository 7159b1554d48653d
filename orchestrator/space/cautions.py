"""Settings that can run, but do not do what their names promise. Tables show only what was asked for."""

from collections.abc import Iterator

from fl_core.settings import Settings

_NOTABLY_MORE = 1.5


def public_set_cautions(settings: Settings, size: int, available: int) -> Iterator[str]:
    """For a public set of `size` samples, drawn from a data set of `available`."""
    fraction, share, changed = settings.public_fraction, settings.public_poison_share, settings.changed()
    if settings.public_size is not None and "public_fraction" in changed:
        yield f"public_fraction = {fraction:g} has no effect beside public_size"
    if settings.public_size is None and size > _NOTABLY_MORE * fraction * available:
        yield (
            f"public_fraction = {fraction:g} gives {size} samples, {size / available:.2%} of the training set, "
            "since each donor gives at least one. For fewer, set public_size"
        )
    if settings.public_poison == "none" and "public_poison_share" in changed:
        yield f"public_poison_share = {share:g} has no effect without public_poison"
    if settings.public_poison != "none" and share and not round(share * size):
        yield f"public_poison hits no sample: public_poison_share = {share:.3g} of {size} rounds to 0"
