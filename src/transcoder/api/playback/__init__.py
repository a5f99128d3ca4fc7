"""Routes that serve a job's published files: singly or as a ZIP, by key or by signed link."""
