"""The commands that use a trained model."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from gaitbench import api
from gaitbench.cli import options
from gaitbench.cli.analyses import print_analyses
from gaitbench.cli.display import print_table, showing_progress

bundle_argument = click.argument("bundle", type=click.Path())
files_argument = click.argument("files", nargs=-1, required=True, type=click.Path())
strangers_accepted_option = click.option(
    "--strangers-accepted", type=float, metavar="RATE", help="The threshold's false accept rate [0.125]."
)
output_option = click.option(
    "-o", "--output", metavar="DIR", type=click.Path(), required=True, help="A new directory for the resulting bundle."
)
labelled_data_option = click.option(
    "--data", type=click.Path(), required=True, help="Labelled recordings. People not in the bundle are strangers."
)


def _choose_timeline_filenames(files: Sequence[str]) -> list[str]:
    """Return a plot's name for each file. Files with the same stem also get their position in `files`."""
    from gaitbench.reporting.figures import PLOT_SUFFIXES, validate_output_path

    stems = [Path(file).stem for file in files]
    counts = Counter(stems)
    filenames = [
        f"{stem}-{position}-timeline.png" if counts[stem] > 1 else f"{stem}-timeline.png"
        for position, stem in enumerate(stems, 1)
    ]
    for filename in filenames:  # One file's plot may have the name of another of the files.
        validate_output_path(filename, PLOT_SUFFIXES, *files)
    return filenames


def _format_prediction_cells(prediction: Mapping[str, Any]) -> dict[str, str]:
    best, *others = (f"{entry['person']} {entry['probability']:.0%}" for entry in prediction["candidates"][:3])
    cells = {
        "File": prediction["file"],
        "Predicted": prediction["predicted"],
        "Best candidate": best,
        "Match": f"{prediction['match']:.2f}",
    }
    if prediction["threshold"] is not None:
        cells["Threshold"] = f"{prediction['threshold']:.2f}"
    return cells | {"Next candidates": ", ".join(others)}


def _print_predictions(predictions: Sequence[Mapping[str, Any]]) -> None:
    from gaitbench.reporting.tables import build_table

    notes = []
    if predictions[0]["simulated"]:
        notes.append("The model was trained on simulated recordings.")
    if not predictions[0]["calibrated"]:
        notes.append("The probabilities are not calibrated.")
    print_table(build_table(" ".join(notes), list(map(_format_prediction_cells, predictions))))


@click.command()
@bundle_argument
@files_argument
@click.option("--closed-set", is_flag=True, help='Always predict a person, and never "unknown".')
@strangers_accepted_option
@click.option("--timeline", is_flag=True, help="Also plot the prediction over time, as NAME-timeline.png.")
@options.define_format_option("json")
@options.trust_code
@options.reading
def predict(
    *, bundle: str, files: tuple[str, ...], timeline: bool, output_format: str, trust_code: bool, **kwargs: Any
) -> None:
    """Identify the person in each recording. BUNDLE is a leaderboard row's `bundle` directory."""
    timeline_filenames = _choose_timeline_filenames(files) if timeline else []
    loaded_bundle = api.load(bundle, trust_code)
    with showing_progress() as progress:
        predictions = api.predict(loaded_bundle, files, progress=progress, **kwargs).to_dicts()
    if timeline:
        for prediction, filename in zip(predictions, timeline_filenames, strict=True):
            api.timeline(loaded_bundle, prediction["file"], filename, **kwargs)
            prediction["timeline"] = filename
            click.echo(f"Plotted {filename}", err=True)
    if output_format == "json":
        click.echo(json.dumps(predictions, indent=1))
    else:
        _print_predictions(predictions)


@click.command()
@bundle_argument
@labelled_data_option
@options.where
@click.option("--snr-db", metavar="DB,...", help="Also score with noise added at these ratios, such as 20,10,0.")
@strangers_accepted_option
@click.option(
    "--figures", metavar="DIR", type=click.Path(), help="Write each curve here as a figure, with its numbers as CSV."
)
@click.option("--figure-format", type=click.Choice(["pdf", "svg", "png"], False), help="The format of --figures [pdf].")
@options.define_format_option("json", "markdown", "latex")
@options.trust_code
@options.reading
def evaluate(bundle: str, output_format: str, trust_code: bool, **kwargs: Any) -> None:
    """Score a trained model on new labelled recordings.

    It reports accuracy with intervals, the CMC curve, accuracy against observation time, and with strangers the ROC
    curve and the equal error rate. Recordings that the model was trained on are detected and left out. BUNDLE is a
    bundle's directory, or a workspace for the first row of its latest search.
    """
    with showing_progress() as progress:
        analyses = api.evaluate(api.load(bundle, trust_code), progress=progress, **kwargs).analyses
    if output_format == "json":
        records = {name: analysis.records for name, analysis in analyses.items()}
        click.echo(json.dumps(records | {"summary": records["summary"][0]}, indent=1))
    else:
        print_analyses(list(analyses.values()), output_format)


@click.command()
@bundle_argument
@labelled_data_option
@options.where
@strangers_accepted_option
@output_option
@options.trust_code
@options.reading
def calibrate(bundle: str, trust_code: bool, **kwargs: Any) -> None:
    """Set a model's threshold for strangers from your own recordings.

    The strangers in --data set the threshold. New recordings of the bundle's own people set the probabilities.
    """
    with showing_progress() as progress:
        api.calibrate(api.load(bundle, trust_code), progress=progress, **kwargs)
    click.echo(kwargs["output"])


@click.command()
@bundle_argument
@click.argument("files", nargs=-1, type=click.Path())
@click.option("--person", metavar="NAME", help="The person in FILES.")
@click.option("--data", type=click.Path(), help="Labelled recordings. Each person who is not in the bundle is added.")
@options.where
@click.option("--remove", metavar="NAME", multiple=True, help="Remove this person's template. Repeat it for more.")
@output_option
@options.trust_code
@options.reading
def enroll(bundle: str, trust_code: bool, **kwargs: Any) -> None:
    """Add people to a model, or remove them, without training.

    Pass FILES with --person for one person, or --data for many. The result is a new bundle.
    """
    with showing_progress() as progress:
        api.enroll(api.load(bundle, trust_code), progress=progress, **kwargs)
    click.echo(kwargs["output"])


@click.command()
@bundle_argument
@click.option(
    "-o", "--output", type=click.Path(), default="model.onnx", show_default=True, help="The .onnx file to write."
)
@options.trust_code
def export(bundle: str, output: str, trust_code: bool) -> None:
    """Write a model as an ONNX file."""
    click.echo(api.export(api.load(bundle, trust_code), output))


COMMANDS = (predict, evaluate, calibrate, enroll, export)
