"""Runs a checkpoint of a project that lives in git, so that suites change without a new deployment."""

from prefect import flow
from prefect.blocks.system import Secret

from prefect_dq import clone_project, run_checkpoint


@flow
def project_from_git(
    repo_url: str = ".",
    ref: str | None = None,
    path: str | None = "flows/gx",
    checkpoint: str = "trips",
    token_block: str | None = None,
) -> None:
    """The token comes by its block's name, because the server stores and shows a flow's parameters."""
    token = Secret.load(token_block) if token_block else None
    project = clone_project(repo_url, ref=ref, path=path, credentials=token)
    run_checkpoint(checkpoint, context_root_dir=project)


if __name__ == "__main__":
    project_from_git()
