"""sojourn study."""

from pathlib import Path


def study(
    description: Path,
    /,
    *,
    output: Path | None = None,
    scheduler: str | None = None,
    json: bool = False,
) -> None:
    """Run a simulation study: how well are known models recovered from data of each size?

    Parameters
    ----------
    description
        A TOML file that describes the study.
    output
        A directory for summary.csv, by_parameter.csv and report.html. It keeps finished work, so a study that was
        stopped or extended goes on from there.
    scheduler
        The address of a Dask scheduler to run on, such as tcp://127.0.0.1:8786.
    json
        Print one JSON object instead of tables.
    """
    from sojourn.api.study import Study
    from sojourn.cli import outputs
    from sojourn.cli.cluster import cluster
    from sojourn.io.files import refuse_overwrite
    from sojourn.study.description import read_study
    from sojourn.study.running.store import RESULT_FILES

    with outputs.working():
        arguments, files = read_study(description)
        if output and output.is_dir():
            refuse_overwrite([output / name for name in RESULT_FILES], files)
        elif str(output) == "-":
            refuse_overwrite([output], files)
        design = Study(**arguments)
        with cluster(scheduler) as client:
            try:
                result = design.run(output, client)
            except KeyboardInterrupt:
                if output:
                    outputs.note(f"Finished work is kept in {output}. Run the same command to go on.")
                raise
        if output:
            result.write(output)
            outputs.note(f"Wrote {', '.join(RESULT_FILES)} in {output}.")
    if json:
        outputs.print_json(result, "summary by_parameter notes")
    else:
        print(repr(result))
