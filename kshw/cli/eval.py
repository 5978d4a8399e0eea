"""kshw eval"""

import json
from pathlib import Path
from typing import Annotated

import typer

from kshw.cli.common import Json, ModelName, Sensitivity, open_model, stdout_console
from kshw.cli.data_options import DataPath, DatasetLoader, add_reader_options
from kshw.cli.grammar_options import GrammarFile
from kshw.errors import InputError
from kshw.files import check_output, write_output


@add_reader_options
def eval(
    model_name: ModelName,
    data: DataPath,
    sensitivity: Sensitivity = None,
    scores_path: Annotated[
        Path | None,
        typer.Option("--scores", metavar="FILE", help="Write each example's scores as CSV."),
    ] = None,
    grammar: GrammarFile = None,
    as_json: Json = False,
    *,
    load_data: DatasetLoader,
) -> None:
    """Measure a model's accuracy, recall and false accepts on labelled audio."""
    from kshw.evaluation.word_errors import evaluate_phrases
    from kshw.learn.scoring import evaluate
    from kshw.report import evaluation as formats

    if scores_path:
        check_output(scores_path, formats.SCORES_FILE)
    if scores_path and grammar:
        raise InputError("--scores lists the scores of single examples; omit --grammar")
    model, language = open_model(model_name, sensitivity), None
    if grammar:
        from kshw.sequence import load_language

        language = load_language(model, grammar)
    dataset = load_data(
        data, rate=getattr(model.source, "sample_rate", None), align=language is None
    )
    if language:
        phrase_score = evaluate_phrases(language, dataset)
        record = formats.build_phrase_record(model, phrase_score)
        view = formats.render_phrase_score(model, phrase_score)
    else:
        result = evaluate(model, dataset)
        record = formats.build_evaluation_record(model, result)
        view = formats.render_evaluation(model, result)
        if scores_path:
            write_output(scores_path, formats.format_scores_csv(result), formats.SCORES_FILE)
    if as_json:
        print(json.dumps(record))
    else:
        stdout_console.print(view, soft_wrap=False, crop=False)
