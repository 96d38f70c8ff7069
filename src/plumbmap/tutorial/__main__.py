"""``python -m plumbmap.tutorial PLACE``."""

from pathlib import Path

import click

from plumbmap.tutorial import write_floodplain, write_town

PLACES = {"town": write_town, "floodplain": write_floodplain}


@click.command()
@click.argument("place", type=click.Choice(list(PLACES)))
def main(place: str) -> None:
    """Write a tutorial's files into a new folder, named as the place."""
    folder = Path(place)
    if folder.exists():
        raise click.UsageError(f"{folder} exists already. Move it, or go to another folder.")
    PLACES[place](folder)
    click.echo(f"Wrote {folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}")


if __name__ == "__main__":
    main()
