import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bayesactor.compiled import run
from bayesactor.fusion import Groups, arcsinh, cellwise, kept, repeated, spread


def test_steering_the_kernels_changes_no_value_and_no_gradient():
    rng = np.random.default_rng(0)
    given = {
        "flat": rng.normal(size=5),
        "column": rng.normal(size=(5, 1)),
        "wide": rng.normal(size=(5, 3)),
        "rows": rng.normal(size=(2, 5)),
    }

    def by_cell(rows, scale):
        return jnp.sin(scale * rows[0]) * rows[1]

    def plain(own):
        terms = own["flat"][:, None] * jnp.exp(own["column"] * own["wide"])
        return (terms.sum(axis=1) * by_cell(own["rows"], 2.0)).sum()

    def steered(own):
        flat, column, wide = spread((own["flat"], own["column"], own["wide"]), 3)
        terms = kept(flat * jnp.exp(column * wide))
        return (terms.sum(axis=1) * cellwise(by_cell, own["rows"], 2.0)).sum()

    with jax.enable_x64():
        expected, found = (
            jax.device_get(jax.tree.leaves(jax.value_and_grad(f)(given))) for f in (plain, steered)
        )
    for one, other in zip(expected, found, strict=True):
        assert other == pytest.approx(one)


def test_a_tiny_loop_can_keep_its_arrays():
    def doubled(times, x):
        return repeated(0, times, lambda _, y: kept(2 * y) + 1, x)

    assert run(doubled, 9, np.zeros(2)).tolist() == [511, 511]


def test_groups_sum_and_spread_as_their_matrix_does_and_so_do_their_gradients():
    rng, of_row = np.random.default_rng(0), np.array([0, 0, 0, 1, 3, 3])
    groups, matrix = Groups.of(of_row), np.eye(4)[of_row]
    by_group, weights = rng.normal(size=(4, 2)), rng.normal(size=(4, 2))

    def plain(own):
        return (weights * (matrix.T @ jnp.sin(np.arange(6)[:, None] * (matrix @ own)))).sum()

    def gathered(own):
        return (weights * groups.sums(jnp.sin(np.arange(6)[:, None] * groups.to_rows(own)))).sum()

    with jax.enable_x64():
        expected, found = (jax.value_and_grad(f)(jnp.array(by_group)) for f in (plain, gathered))
        for one, other in zip(expected, found, strict=True):
            assert np.array(other) == pytest.approx(np.array(one))


def test_arcsinh_and_its_derivatives_hold_from_zero_to_far_out():
    x = np.array([-1e17, -30, -0.4, 0, 1e-3, 2, 1e9])
    found, slopes = jax.jvp(arcsinh, (jnp.array(x),), (jnp.ones(len(x)),))
    expected = np.arcsinh(x), (1 + x**2) ** -0.5, (1 + x**2) ** -0.5, -x * (1 + x**2) ** -1.5
    assert np.array([*found, *slopes]) == pytest.approx(np.array(expected), rel=1e-5, abs=2e-7)
