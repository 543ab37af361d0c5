"""Profiles and tables of many captures, on the current Dask client's cluster or else locally.

with distributed.Client("scheduler:8786"):
    auxtrace.dask.profile("s3://fleet/today/*.tar", "app.prof", format="llvm-sample")
"""

try:
    from ._profile import profile
    from ._result import Result
    from ._table import table
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"{error}; install auxtrace with its extra, as auxtrace[dask]", name=error.name
    ) from error

__all__ = ["Result", "profile", "table"]
