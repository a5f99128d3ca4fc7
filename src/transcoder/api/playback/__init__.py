"""Routes that serve a job's published files, by key or through a link, and that manage links."""
