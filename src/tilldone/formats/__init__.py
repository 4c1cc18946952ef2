"""Read and write back users' files, one module a format."""
