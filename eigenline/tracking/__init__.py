"""Everything that knows MLflow. Runs are addressed by id through a client, never through MLflow's global state."""
