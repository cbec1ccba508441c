"""xrt.jax.jit."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xrt

RNG = np.random.default_rng(0)
W = RNG.standard_normal((4, 3)).astype(np.float32)
DEVICE = os.environ["XRT_DEVICE"]


def rows(count):
    return RNG.standard_normal((count, 4)).astype(np.float32)


def test_one_trace_serves_every_size():
    traces = []

    @xrt.jax.jit(shapes="b, 4", device=DEVICE)
    def predict(x):
        """Says what it does."""
        traces.append(x.shape)
        return jnp.tanh(x @ W)

    for count in (3, 1, 100, 7):
        x = rows(count)
        y = predict(x)
        assert isinstance(y, jax.Array)
        np.testing.assert_allclose(y, np.tanh(x @ W), atol=1e-5)
    assert [tuple(map(str, shape)) for shape in traces] == [("b", "4")]
    assert (predict.__name__, predict.__doc__) == ("predict", "Says what it does.")


def test_pytrees_keywords_and_numbers():
    def apply(weights, batch, *, scale):
        y = batch["x"] @ weights["w"] * scale
        return {"y": y, "rest": (batch["mask"].sum(), None)}

    function = xrt.jax.jit(apply, (None, {"x": "b, _", "mask": "b"}), device=DEVICE)
    for count in (2, 5):
        x = rows(count)
        weights = {"w": jnp.asarray(W), "unused": 1}
        result = function(weights, {"x": x, "mask": np.ones(count, bool)}, scale=count)
        np.testing.assert_allclose(result["y"], x @ W * count, atol=1e-4)
        assert result["rest"] == (count, None)


def test_types_follow_the_rules_of_jax():
    scale = xrt.jax.jit(jnp.multiply, ("n", None))
    assert scale(np.ones(3, jnp.bfloat16), 2.5).dtype == jnp.bfloat16
    double = xrt.jax.jit(lambda x: x * 2, "n")
    assert double(np.arange(3.0)).dtype == jnp.float32
    assert double(np.arange(2.0)).tolist() == [0, 2]


def test_keys_go_in_and_out():
    def draw(key, x):
        key, used = jax.random.split(key)
        return key, x + jax.random.randint(used, x.shape, 0, 1000)

    function = xrt.jax.jit(draw, (None, "n"))
    for size in (2, 6):
        arguments = jax.random.key(size), np.zeros(size, np.int32)
        (key, got), (next_key, wanted) = function(*arguments), draw(*arguments)
        assert key == next_key and got.tolist() == wanted.tolist()


def test_a_gradient():
    function = xrt.jax.jit(jax.grad(lambda w, x: (x @ w).sum()), (None, "b, 4"))
    x = rows(9)
    np.testing.assert_allclose(function(W, x), np.tile(x.sum(0)[:, None], 3), atol=1e-5)


def test_a_constraint_is_checked_at_each_call():
    tail = xrt.jax.jit(lambda x: x[-2:], "n", constraints=["n >= 2"])
    assert tail(np.arange(5)).tolist() == [3, 4]
    with pytest.raises(xrt.ArgumentError, match="n >= 2"):
        tail(np.arange(1))


def test_it_is_saved_for_a_host_without_jax(tmp_path):
    function = xrt.jax.jit(lambda x: x @ W, "b, 4")
    with pytest.raises(xrt.ArgumentError, match="compile"):
        function.save(tmp_path / "model.xrt")
    executable = function.compile(jax.ShapeDtypeStruct((1, 4), jnp.float32))
    assert [str(result) for result in executable.results] == ["float32[b, 3]"]
    function.save(tmp_path / "model.xrt")
    x = rows(6)
    np.testing.assert_allclose(xrt.load(tmp_path / "model.xrt")(x)[0], x @ W, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((rows(2), rows(3)), r"\(= 3\).*'b' \(= 2\)"),
        ((rows(2), rows(2).astype(np.int32)), "expected type float32, got int32"),
        ((rows(2), rows(2)[:, :3]), "to be 4, got 3"),
        ((rows(2), [rows(2)]), "expected the arguments"),
        ((rows(2), "text"), "expected an array"),
    ],
)
def test_other_arguments_are_an_error_and_no_new_compile(arguments, message):
    add = xrt.jax.jit(lambda x, y: x + y, "b, 4")
    add(rows(1), rows(1))
    with pytest.raises(xrt.ArgumentError, match=message):
        add(*arguments)


@pytest.mark.parametrize("shapes", ["b", "b, 4, 5", "b,, 4", ("b, 4", "b, 4"), 3])
def test_shapes_that_do_not_fit_are_an_error(shapes):
    with pytest.raises(xrt.ArgumentError, match="shapes: "):
        xrt.jax.jit(jnp.sin, shapes)(rows(2))


def test_it_cannot_be_traced():
    with pytest.raises(xrt.ArgumentError, match="tracers"):
        jax.vmap(xrt.jax.jit(jnp.sin, "n"))(rows(2))


def test_a_shape_does_not_fit_a_number():
    with pytest.raises(xrt.ArgumentError, match=r"does not fit an array of \(\)"):
        xrt.jax.jit(lambda x, scale: x * scale, shapes="b")(np.ones(3, np.float32), 2.0)


def test_a_result_takes_the_place_of_an_argument_that_jax_pruned():
    x, spare = np.ones(3, np.float32), np.zeros(3, np.float32)
    exported = jax.export.export(jax.jit(lambda _, x: x + 1), platforms=["cpu"])(spare, x)
    exe = xrt.compile(exported, donate=[0])
    assert exe.donors == (0,)
    assert np.asarray(exe(spare, x)[0]).tolist() == spare.tolist() == [2, 2, 2]
