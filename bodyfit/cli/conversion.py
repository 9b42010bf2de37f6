"""The commands for scans, other models and other programs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import bodyfit
from bodyfit.cli.app import Height, Model, Only, Sex, Weight, app

Fits = Annotated[Path, Argument(metavar="OUT|FIT", help="An output folder, or one .fit.npz file.")]


@app.command()
def shape(
    scan: Annotated[Path, Argument(metavar="SCAN", help="PLY, OBJ, STL or GLB: a mesh or bare points.")],
    out: Annotated[Path, Option("--out", "-o", metavar="DIR")],
    model: Model = None,
    sex: Sex = None,
    height: Height = None,
    weight: Weight = None,
) -> None:
    """Find a subject's shape from a scan, with its height, girths and a picture of the distances."""
    options: dict[str, Any] = dict(locals())
    from bodyfit.cli.display import show_table

    figures = bodyfit.shape(**options)
    cells = [value if isinstance(value, str) else f"{value:.4g}" for value in figures.values()]
    show_table({scan.name: [name.replace("_", " ") for name in figures], "": cells})
    print(f"Wrote {out}. Look at {out / 'distances.png'}, and fit with --subject {out / 'subject.toml'}")


@app.command()
def convert(
    source: Fits,
    out: Annotated[Path, Option("--out", "-o", metavar="FIT|DIR")],
    model: Annotated[Path, Option(metavar="FILE|default", help="An SMPL, SMPL-H or SMPL-X file.")],
    only: Only = None,
) -> None:
    """Carry fits to another body model."""
    from bodyfit.cli.display import progress_display

    with progress_display() as progress:
        misses = bodyfit.convert(source, out, model, only=only or (), progress=progress)
    for path, millimetres in misses.items():
        print(f"Wrote {path}, {millimetres:.1f} mm from its source")


@app.command()
def export(
    source: Fits,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE|DIR")],
    format: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="glb, usd, bvh, mot, csv, events, c3d, trc, obj, ply, amass, hum4d, fit3d or fit3d-joints. "
            "Default: by -o.",
        ),
    ] = None,
    model: Model = None,
    only: Only = None,
    frames: Annotated[str | None, Option(metavar="A:B", help="From 0, and without B.")] = None,
    fps: Annotated[float | None, Option(metavar="HZ", help="Resample to this rate.")] = None,
    unit: Annotated[str | None, Option(metavar="m|cm|mm", help="Of lengths in BVH and USD. Default: m.")] = None,
    floor: Annotated[
        bool | None,
        Option("--floor/--no-floor", help="Level the floor and put it at zero. Default: by the format."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write fits for Blender, game engines, biomechanics tools or other datasets."""
    options: dict[str, Any] = dict(locals()) | {"only": only or ()}
    from bodyfit.cli.display import progress_display

    with progress_display() as progress:
        paths = bodyfit.export(progress=progress, **options)
    print("\n".join(f"Wrote {path}" for path in paths))
