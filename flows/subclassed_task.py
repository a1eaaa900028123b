"""A team's own checkpoint task: it checks one vendor's trips, and tells the reader of a failure what to do."""

import pandas as pd
from prefect import flow

from prefect_dq import Report, RunGreatExpectationsValidation


class CheckVendor(RunGreatExpectationsValidation):
    def __init__(self, vendor_id: int) -> None:
        super().__init__("trips", name=f"check vendor {vendor_id}", context_root_dir="flows/gx")
        self.vendor_id = vendor_id

    def prepare_data(self, data: pd.DataFrame) -> pd.DataFrame:
        return data[data["vendor_id"] == self.vendor_id]

    def render_artifact(self, report: Report) -> str:
        advice = "" if report.success else f"\n\n**Next:** ask vendor {self.vendor_id} to send the file again."
        return super().render_artifact(report) + advice


@flow
def subclassed_task(vendor_id: int = 1, data_url: str = "flows/data/trips") -> None:
    CheckVendor(vendor_id)(batch_request=data_url)


if __name__ == "__main__":
    subclassed_task()
