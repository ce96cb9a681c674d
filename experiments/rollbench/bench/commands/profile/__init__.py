"""Where the time goes, by stage and by function, inside the processes that do the work."""
