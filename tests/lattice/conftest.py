import pytest

from cthreads.lattice import Dirac
from tests.lattice.problem import CSW, DTYPES, KAPPA, U


@pytest.fixture(scope="module", params=DTYPES)
def dirac(request):
    with Dirac(U, kappa=KAPPA, csw=CSW, t_boundary=-1, dtype=request.param) as made:
        yield made
