"""What each release stored still opens, and what is stored now names no private module."""

import inspect
import json
import pickle
import pickletools
import pydoc
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
import release
from release import VALUES


@pytest.fixture(params=["5ce362d", "8d08ea3", "db766c1"])
def stored(request):
    return Path(__file__).with_name(request.param)


def test_a_saved_file(stored):
    np.testing.assert_array_equal(bc.load(stored / "pair.npz")["z"].numpy(), VALUES)


def test_a_pickle_of_a_pair_and_of_every_public_name(stored):
    loaded = pickle.loads((stored / "pair.pickle").read_bytes())
    assert type(loaded["z"]) is bc.Pair and len(loaded["public"]) > 50
    assert all(getattr(bc, name) is public for name, public in loaded["public"].items())
    np.testing.assert_array_equal(loaded["z"].numpy(), VALUES)


def test_a_checkpoint(stored):
    module = release.stored_module(bc.as_pair(VALUES * 0))
    tf.train.Checkpoint(model=module).read(str(stored / "checkpoint")).assert_consumed()
    np.testing.assert_array_equal(bc.as_pair(module.z).numpy(), VALUES)


def test_a_saved_model_and_its_gradient(stored):
    model, x = tf.saved_model.load(str(stored / "saved_model")), bc.as_pair(VALUES[::-1])
    with tf.GradientTape() as tape:
        tape.watch(x)
        product = bc.as_pair(model.call(x))
    np.testing.assert_array_equal(product.numpy(), VALUES[::-1] * VALUES)
    np.testing.assert_array_equal(tape.gradient(product.real, x).numpy(), VALUES.conj())


def test_a_keras_model_that_names_public_functions(stored):
    named = {"Gain": release.Gain, "imag": bc.imag, "exp": bc.exp}  # Keras imports none by itself
    imag, exp = keras.models.load_model(stored / "model.keras", named)(np.full((1, 4), 2.0))
    np.testing.assert_array_equal(tf.cast(imag, tf.float32), [2 * VALUES.imag])
    np.testing.assert_array_equal(bc.as_pair(exp).numpy(), [[7.375] * 4])


@pytest.mark.parametrize("name", ["layers", "whole"])
def test_ported_keras_models_of_format_1_give_their_old_results(name, tmp_path):
    path = Path(__file__).with_name("db766c1") / f"ported_{name}.keras"
    named = {kind.__name__: kind for kind in (release.Turn, release.Size, release.PairSize)}
    keras.models.load_model(path, named).save(tmp_path / "again.keras")
    for file in path, tmp_path / "again.keras":
        found = release.results_of(keras.models.load_model(file, named))
        np.testing.assert_allclose(found, np.load(path.with_suffix(".npy")), rtol=1e-6)


def test_a_report_is_combined_whole_and_replaced(stored, cli, tmp_path):
    released = json.loads((stored / "report" / "evidence.json").read_text(encoding="utf-8"))
    out = shutil.copytree(stored / "report", tmp_path / "out")  # its own files are not in the way
    status, record, _ = cli("combine", stored / "report", "--out", out)
    assert (status, record["runs"]) == (0, released["runs"])
    assert released["runs"][0]["notebooks"][0]["title"] in (out / "index.html").read_text("utf-8")


def test_public_names_are_stored_under_the_package():
    stored = pickle.dumps([bc.as_pair(1j), *(getattr(bc, name) for name in bc.__all__)])
    texts = {text for _, text, _ in pickletools.genops(stored) if "bcomplex32." in str(text)}
    assert texts == set() and b"bcomplex32" in stored
    assert keras.layers.Lambda(bc.exp).get_config()["function"]["module"] == "bcomplex32"


def test_their_help_and_source_are_still_found():
    assert "exp in module bcomplex32" in pydoc.render_doc(bc.exp)
    assert "def exp(" in inspect.getsource(bc.exp)
    assert "held as two bfloat16 tensors" in pydoc.render_doc(bc.Pair)
