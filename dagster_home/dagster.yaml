# Copied into each workspace's dagster/ folder on first use; edit that copy to suit a site.
telemetry:
  enabled: false

nux:
  enabled: false

# Runs keep their structured events. Standard output stays with the command that printed it.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# One run at a time: a build or a training run uses every core.
concurrency:
  runs:
    max_concurrent_runs: 1
