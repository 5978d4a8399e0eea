"""The names that the released manual documents, at their documented import paths."""

import dataclasses
import inspect
import pkgutil

import pytest

NAMES = {
    "kshw.errors": "InputError CheckError",
    "kshw.algebra": """A s parse evaluate to_text support is_volume_invariant median minimum maximum
        additive_mean power_mean degree gate_count depth from_fuzzy with_complements""",
    "kshw.algebra.networks": "",
    "kshw.algebra.depth_two": "",
    "kshw.graph.frontend": "FrontEnd",
    "kshw.graph.vector": "Vector",
    "kshw.model": "Model Model.save Model.graph Binary Argmax load_model",
    "kshw.flow.run": "recognise classify_frames recognise_phrases",
    "kshw.data.audio": "stream_audio",
    "kshw.data.augment": "Augmentation",
    "kshw.data.dataset": "load_dataset",
    "kshw.golden.chip": "GoldenChip.push",
    "kshw.golden.frontend": "spectrogram float_spectrogram",
    "kshw.learn": "train Settings",
    "kshw.learn.scoring": "evaluate",
    "kshw.learn.estimator": "KSClassifier",
    "kshw.learn.features": "",
    "kshw.learn.templates.distortions": "",
    "kshw.learn.templates.codebooks": "modified_lbg",
    "kshw.learn.gd.distance": "",
    "kshw.learn.cnn.baseline": "train_baseline Baseline.score",
    "kshw.boards": "load_board",
    "kshw.flow.build": "build",
    "kshw.flow.live.protocol": "",
    "kshw.flow.simulation.bench": "check_stream",
    "kshw.flow.tools.verilog": "to_verilog",
    "kshw.hdl.core": "Core",
    "kshw.hdl.axi.core": "AxiCore",
    "kshw.hdl.chip.description": "LAYOUT",
    "kshw.hdl.frontend": "Analyser",
    "kshw.hdl.frontend.fft": "Fft",
    "kshw.hdl.parallel.pipeline": "Pipeline",
    "kshw.hdl.parallel.sorter": "Sorter Median",
    "kshw.sequence": "load_language",
}
KEYWORDS = {
    "kshw.graph.frontend:FrontEnd": "sample_rate fft_size hop",
    "kshw.graph.vector:Vector": "size low high step",
    "kshw.model:Binary": "kind f classes threshold",
    "kshw.model:Argmax": "scores threshold",
    "kshw.flow.run:recognise": "on",
    "kshw.flow.run:classify_frames": "on",
    "kshw.data.dataset:load_dataset": "rate classes tier speaker_pattern",
    "kshw.learn:train": "method",
    "kshw.hdl.core:Core": "arch family",
    "kshw.hdl.frontend:Analyser": "family",
    "kshw.hdl.frontend.fft:Fft": "family",
}
SETTINGS_FIELDS = """seed effort max_bytes board sample_rate frames split median gate terms kind
    invariant codewords parts design distortion features sigma progress"""


@pytest.mark.parametrize("module_name", NAMES)
def test_documented_names_resolve(module_name):
    assert pkgutil.resolve_name(module_name).__name__ == module_name
    for name in NAMES[module_name].split():
        assert pkgutil.resolve_name(f"{module_name}:{name}") is not None


@pytest.mark.parametrize("name", KEYWORDS)
def test_documented_keywords_are_accepted(name):
    parameters = inspect.signature(pkgutil.resolve_name(name)).parameters
    assert set(KEYWORDS[name].split()) - set(parameters) == set()


def test_settings_keep_their_fields():
    fields = dataclasses.fields(pkgutil.resolve_name("kshw.learn:Settings"))
    assert set(SETTINGS_FIELDS.split()) - {field.name for field in fields} == set()
