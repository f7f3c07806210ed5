"""What fairfront needs of the machine: files, child processes, the terminal and credentials."""
