"""KubeSchedulerConfiguration, validated into profiles."""
