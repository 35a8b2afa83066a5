"""Turns a flare library into the collections of an inventory, each with its licence."""

from collections.abc import Sequence
from dataclasses import replace

from flaresynth.errors import InputError
from flaresynth.progress import Progress, counted
from flaresynth.recipe.flare import CollectionKind
from flaresynth.recipe.models import Recipe
from flaresynth.sources.inventory import COLLECTION_TITLES, Collection, File, Flare
from flaresynth.sources.own_outputs import (
    FLARE_LAYERS,
    GENERATED_FLARE,
    LIBRARY_FILES,
    choose_inputs,
)
from flaresynth.sources.survey.entries import Entries, distinct
from flaresynth.sources.survey.flare_layouts import Library, Members

_LICENCES: dict[CollectionKind, str] = {
    "flare7k": "non-commercial use only",
    "flare_r": "non-commercial use only",
    "flarex": "non-commercial use only",
    "wu": "CC BY 4.0",
    "generated": "no restriction",
}
_WU_SIZE = (1008, 752)


def used_part(library: Library, recipe: Recipe, progress: Progress) -> Library:
    """Return the library with only the collections and the files that the recipe uses."""
    used = {}
    for kind, title in COLLECTION_TITLES.items():
        members = library.collections.get(kind)
        if members and getattr(recipe.flares.weights, kind):
            used[kind] = members if recipe.flares.reflective else Members(members.lights)
        elif members:
            found = f"{title} ({counted(len(members.lights), 'flare')})"
            progress.say(f"Leaving out {found}: flares.weights.{kind} is 0.")
    if not used:
        kind = next(iter(library.collections))
        raise InputError(
            f"{library.root} holds only {COLLECTION_TITLES[kind]}, which the recipe {recipe.name} "
            f"leaves out. To use it, pass --set flares.weights.{kind}=1."
        )
    if others := library.passed_over:
        progress.say(
            f"Leaving out {counted(len(others), 'image')} outside the library's own folders, "
            f"such as {others[0]}."
        )
    files = {path: library.files[path] for members in used.values() for path in members.paths()}
    return replace(library, files=files, collections=used)


def generated_collection(
    flares: list[Flare], reflective: list[Flare], recipe: Recipe
) -> Collection:
    return Collection(
        kind="generated",
        licence=_LICENCES["generated"],
        weight=recipe.flares.weights.generated or 1,
        flares=distinct(flares, set()),
        reflective=distinct(reflective, set()),
    )


def library_collections(
    library: Library, entries: Entries, recipe: Recipe, progress: Progress
) -> list[Collection]:
    """Return the collections that have a usable flare. A file that is in two counts once."""
    made_as = {path: found.made_as for path, found in entries.fingerprints["flares"].items()}
    kinds = {path: "" if kind in LIBRARY_FILES else kind for path, kind in made_as.items()}
    chosen = set(choose_inputs(library.root, kinds, FLARE_LAYERS, "flares", progress))
    collections, seen = [], set[str]()
    for kind, members in library.collections.items():
        pairs = [pair for pair in members.lights.items() if chosen.issuperset(filter(None, pair))]
        flares = distinct((entries.flare(*pair) for pair in pairs), seen)
        ghosts = distinct((entries.flare(p, None) for p in members.reflective if p in chosen), seen)
        if not flares:
            continue
        files = [*flares, *(flare.light for flare in flares if flare.light), *ghosts]
        foreign = [file for file in files if made_as[file.path] != GENERATED_FLARE]
        origin, licence = _origin(kind, files, foreign)
        if kind == "generated" and foreign:
            progress.warn(_not_generated(library, foreign, len(files)))
        # A stated licence is for the user's own flares. With none of those, it is for the rest.
        is_stated = origin == "other" or "other" not in library.collections
        licences = filter(None, (licence, recipe.flares.licence if is_stated else None))
        collections.append(
            Collection(
                kind=origin,
                licence="; ".join(licences) or None,
                weight=getattr(recipe.flares.weights, kind),
                flares=flares,
                reflective=ghosts,
            )
        )
    return collections


def _origin(
    layout: CollectionKind, files: Sequence[File], foreign: Sequence[File]
) -> tuple[CollectionKind, str | None]:
    """Return a collection's kind and licence. `foreign` are its files that we did not generate.

    The names of its folders can bar commercial use, but only its files can clear it.
    """
    if not foreign:
        return "generated", _LICENCES["generated"]
    if layout == "generated":
        # Release 0.1.0 marked none of a library's files, so nothing can be told about those.
        return ("other", None) if len(foreign) == len(files) else ("flare7k", _LICENCES["flare7k"])
    if layout == "wu" and any((file.width, file.height) != _WU_SIZE for file in foreign):
        return layout, None
    return layout, _LICENCES.get(layout)


def _not_generated(library: Library, foreign: Sequence[File], total: int) -> str:
    verdict = (
        "so their licence is unknown. Release 0.1.0 did not mark the flares that it wrote"
        if len(foreign) == total
        else "so the library counts as Flare7K, whose layout it has"
    )
    return (
        f"{len(foreign):,} of the {total:,} files in the generated library {library.root} do not "
        f"show that flaresynth wrote them, such as {min(file.path for file in foreign)}, "
        f"{verdict}. For flares with no restriction, run `flaresynth flares` with a new folder."
    )
