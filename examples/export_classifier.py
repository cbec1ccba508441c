"""Exports a small classifier from JAX with a symbolic batch size.

Run `python examples/export_classifier.py` to write classifier.mlir beside this file.
"""

from pathlib import Path

import jax
import jax.numpy as jnp

FEATURES, HIDDEN, CLASSES = 784, 256, 10


def classify(x, w1, b1, w2, b2):
    hidden = jax.nn.gelu(x @ w1 + b1)
    hidden = jax.nn.standardize(hidden, axis=-1)
    return jax.nn.softmax(hidden @ w2 + b2)


def main():
    # Without this, the program's locations would name the files of whoever exports it.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    (b,) = jax.export.symbolic_shape("b")
    shapes = [(b, FEATURES), (FEATURES, HIDDEN), (HIDDEN,), (HIDDEN, CLASSES), (CLASSES,)]
    arguments = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    exported = jax.export.export(jax.jit(classify), platforms=["cpu"])(*arguments)
    Path(__file__).with_name("classifier.mlir").write_text(exported.mlir_module())


if __name__ == "__main__":
    main()
