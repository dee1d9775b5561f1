import re
from importlib.metadata import PackageNotFoundError, distribution

from packaging.requirements import Requirement

PERMISSIVE = re.compile(r"\b(MIT|0?BSD|Apache|ISC|PSF|Python Software|OFL|Zlib|Unlicense|CC0|any-OSI)\b")
COPYLEFT = re.compile(r"GPL|MPL|Mozilla|SSPL|BUSL")
USED_UNCHANGED = {"certifi", "psycopg", "psycopg-binary", "tqdm"}
"""MPL or LGPL, which bind only changes to the library itself. Each comes with an extra."""


def licences(name, extras, found):
    try:
        package = distribution(name)
    except PackageNotFoundError:  # It belongs to an extra that is not installed here.
        return found
    if (key := (package.name.lower().replace("_", "-"), *sorted(extras))) not in found:
        about = package.metadata
        classified = " ".join(line for line in about.get_all("Classifier") or () if line.startswith("License"))
        found[key] = about.get("License-Expression") or classified or (about.get("License") or "")[:100]
        for needed in map(Requirement, package.requires or ()):
            if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in (*extras, "")):
                licences(needed.name, needed.extras, found)
    return found


def restrictive(extras):
    found = licences("wardian", extras, {})
    assert len(found) > 50
    return {name for (name, *_), text in found.items() if COPYLEFT.search(text) or not PERMISSIVE.search(text)}


def test_the_base_install_has_only_permissive_licences():
    assert restrictive(()) == set()


def test_the_extras_add_only_libraries_that_may_be_used_unchanged():
    assert restrictive(distribution("wardian").metadata.get_all("Provides-Extra")) <= USED_UNCHANGED
