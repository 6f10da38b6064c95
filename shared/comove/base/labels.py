"""Labels in a series' name, spelled alike wherever they come from."""

from collections.abc import Mapping

_ESCAPES = str.maketrans({"\\": r"\\", ",": r"\,", "=": r"\="})


def spelled_labels(labels: Mapping[str, str]) -> str:
    """`a=1,b=2`, sorted by key and escaped, so that maps give the same text only if they hold the same labels."""
    return ",".join(f"{key.translate(_ESCAPES)}={labels[key].translate(_ESCAPES)}" for key in sorted(labels))


def metric_name(name: str, labels: Mapping[str, str]) -> str:
    """As in Prometheus, an empty label is none.

    >>> metric_name("up", {"job": "api", "instance": "", "az": "a,b"}), metric_name("up", {})
    ('up{az=a\\\\,b,job=api}', 'up')
    """
    text = spelled_labels({key: value for key, value in labels.items() if value})
    return f"{name}{{{text}}}" if text or not name else name
