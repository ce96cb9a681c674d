"""Child processes, hang detection, and what a process can learn about its host."""
