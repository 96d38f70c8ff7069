"""Every refinement case through the command line, with default settings, scored by score.py."""

from common import arguments, case, score, show, timed

CASES = "roads_warp roads_coarse roads_shift roads_exact streams_dem streams_nhd streams_faint vessels buildings"

if __name__ == "__main__":
    given = arguments(__doc__, CASES.split())
    for seed in range(given.seeds):
        for name in given.only:
            folder, image, options = case(given.shared, name)
            flags = [f"--{option.replace('_', '-')}={value}" for option, value in (options | {"seed": seed}).items()]
            cost = timed(
                "-m", "plumbmap", "refine", image, folder / "labels.gpkg", "-o", given.out / name, "--overwrite", *flags
            )
            show(name, score(given.shared, "refine", folder, given.out / name / "refined.gpkg") | cost)
