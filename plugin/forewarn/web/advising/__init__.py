"""The pages of an advisor, under /panel/<token>/advising/."""
