# Eigenline on a team's own Prefect server. With PREFECT_API_URL set, and Eigenline installed where the worker runs:
#
#   prefect work-pool create eigenline --type process
#   prefect deploy --all --prefect-file deployments/prefect.yaml
#   prefect worker start --pool eigenline
#
# The worker's EIGENLINE_HOME holds the data sets, and its MLFLOW_TRACKING_URI names the team's MLflow server.

name: eigenline

# The code is an installed package, so there is nothing to fetch. This keeps Prefect from copying the deploy folder.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

definitions:
  pool: &pool
    name: eigenline
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"

deployments:
  - name: sensors
    description: Handle the pending batches of the data set sensors. Copy this entry for each data set.
    entrypoint: eigenline.flows.datasets.nightly
    parameters:
      name: sensors
    schedules:
      # Keep it equal to the data set's own, which says when a batch is overdue.
      - cron: "0 2 * * *"
        timezone: UTC
    work_pool: *pool

  - name: run
    entrypoint: eigenline.flows.on_demand.run
    work_pool: *pool

  - name: apply
    entrypoint: eigenline.flows.on_demand.apply
    work_pool: *pool

  - name: compare
    entrypoint: eigenline.flows.comparison.compare
    work_pool: *pool
