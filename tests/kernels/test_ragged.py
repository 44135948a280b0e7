"""The ragged kernels against their definitions in torch: values and gradients."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from kgplugin.kernels import ragged
from kgplugin.kernels.ragged import HEAD, Bags, Pointers

sizes = st.lists(st.integers(0, 7), min_size=1, max_size=6)
widths = st.sampled_from([64, 192])


def assert_same(kernel, reference, shapes, layout):
    generator = torch.manual_seed(0)
    inputs = [torch.randn(shape, generator=generator, requires_grad=True) for shape in shapes]
    results = [function(*(tensor.clone() for tensor in inputs), layout) for function in (kernel, reference)]
    upstream = torch.randn(results[0].shape, generator=generator)
    actual, expected = ((result, *torch.autograd.grad(result, inputs, upstream)) for result in results)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@settings(max_examples=20)
@given(sizes, widths)
def test_compose(sizes, width):
    random, count = np.random.default_rng(sizes), sum(sizes)
    bags = Bags(
        np.cumsum([0, *sizes]),
        random.integers(5, size=count),
        random.integers(3, size=count),
        random.random(count, "f4"),
    )
    assert_same(ragged.compose, ragged.compose_reference, [(5, width), (3, width)], bags)


@settings(max_examples=20)
@given(sizes, widths)
def test_attend(sizes, width):
    assert_same(ragged.attend, ragged.attend_reference, [(sum(sizes) + 2, 3 * width)], np.cumsum([0, *sizes]))


def test_attention_within_a_run_is_torchs():
    projected = torch.randn(7, 3 * 64, generator=torch.manual_seed(0))
    heads = projected[2:].unflatten(1, (3, -1, HEAD)).permute(1, 2, 0, 3)
    expected = functional.scaled_dot_product_attention(*heads).transpose(0, 1).flatten(1)
    torch.testing.assert_close(ragged.attend(projected, np.array([0, 2, 7]))[2:], expected)


@settings(max_examples=20)
@given(sizes)
def test_point(sizes):
    random, count = np.random.default_rng(sizes), len(sizes)
    row, query, start = random.integers(3, size=(3, count))
    key, column = random.integers(6, size=(count, 2)), random.integers(5, size=10)
    pointers = Pointers(row, query, key, start, start + sizes, column, random.random(10, "f4"))
    assert_same(ragged.point, ragged.point_reference, [(3, 5), (4, HEAD), (6, HEAD)], pointers)


def test_a_width_that_the_kernels_would_overrun_is_refused():
    with pytest.raises(ValueError, match="multiple of 96"):
        ragged.attend(torch.zeros(2, 48), np.array([0, 2]))
