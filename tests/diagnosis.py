"""Asking the doctor, and reading its answers."""

from openwam.doctor import examine


def findings(target, *overrides, **options):
    return examine(target, overrides, **{"workers": 0} | options).findings


def alarms(target, *overrides, **options):
    """The episodes of each kind of error or warning."""
    found = {}
    for finding in findings(target, *overrides, **options):
        if finding.level != "note":
            found[finding.check] = sorted({*found.get(finding.check, ()), *finding.episodes})
    return found


def said(found, check):
    """All that the findings of one kind say, with their files and cameras."""
    return "\n".join(f"{f.file} {f.camera} {f.problem}" for f in found if f.check == check)


def snapshot(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}
