"""How a setting's value is shown in results. Readers of results use this too, so it imports nothing."""


def label_of(value: object) -> str:
    """A piece has a label of its own."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(label_of, value))}]"
    if isinstance(value, float):
        return repr(value + 0.0).removesuffix(".0")
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    return str(getattr(value, "label", value))


def piece_label(name: str, given: dict[str, object]) -> str:
    """The name, plus the options that differ from their defaults: `reverse(epsilon=0.5)`."""
    options = ", ".join(f"{key}={label_of(given[key])}" for key in sorted(given))
    return f"{name}({options})" if options else name
