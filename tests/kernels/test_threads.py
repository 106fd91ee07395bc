"""The limit on the linear algebra libraries' own threads."""

from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from sojourn.kernels.threads import serial_algebra


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_any_thread_can_set_the_limit_and_any_other_can_lift_it():
    with serial_algebra:
        pass
    before = blas_threads()
    with ThreadPoolExecutor(1) as other:
        other.submit(serial_algebra.__enter__).result()
        with serial_algebra:
            other.submit(serial_algebra.__exit__).result()
            assert set(blas_threads()) == {1}
        assert blas_threads() == before
