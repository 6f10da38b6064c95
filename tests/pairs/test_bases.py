import numpy as np
import pytest

from comove.pairs.filters.bases import BASES, db2_basis, fourier_basis, haar_basis


@pytest.mark.parametrize("name", BASES)
@pytest.mark.parametrize("length", [2, 3, 4, 7, 16, 49, 50, 256, 3616])
def test_columns_are_orthonormal_and_sum_to_zero(name, length):
    basis = BASES[name](length, 48)
    assert basis.shape == (length, min(48, length - 1))
    assert basis.T @ basis == pytest.approx(np.eye(basis.shape[1]), abs=1e-12)
    assert basis.sum(axis=0) == pytest.approx(0, abs=1e-11)


def test_fourier_coefficients_are_those_of_the_fft():
    values = np.random.default_rng(0).standard_normal(100)
    expected = np.fft.rfft(values)[1:8].conj() * np.sqrt(2 / 100)
    assert values @ fourier_basis(100, 14) == pytest.approx(expected.view(float))


def test_haar_wavelets_span_block_means():
    values, basis = np.random.default_rng(0).standard_normal(64), haar_basis(64, 7)
    assert basis @ (values @ basis) == pytest.approx(values.reshape(8, 8).mean(axis=1).repeat(8) - values.mean())


def test_db2_wavelets_ignore_a_line_except_where_they_wrap():
    finest = np.arange(64) @ db2_basis(64, 63)[:, 31:]
    assert np.flatnonzero(np.abs(finest) > 1e-9).tolist() == [31]
