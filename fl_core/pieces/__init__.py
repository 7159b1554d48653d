"""The registered rules, defences, attacks, schedules, optimisers and metrics. They know nothing of the trial."""
