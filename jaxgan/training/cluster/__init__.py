"""The machines of a job: joining hosts, preemption signals and chips."""
