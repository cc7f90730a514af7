"""What kernels run on: the threads, the memory, and the calling convention."""
